#include "watcher/runtime_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proc/process.h"
#include "util/file.h"
#include "util/json.h"

enum {
    FILE_MAX = 16 << 20,
    /* The Python package and librankup wait three times as long for a missing heartbeat file. */
    LOOK_INTERVAL = SECOND,
    /* So that a cleaner can finish its work. */
    RESTORE_DELAY = SECOND / 5,
    DUMP_TIMEOUT = 2 * SECOND,
    DUMP_POLL = 50,
};

struct path {
    char text[PATH_MAX];
};

/* Without a folder, a path that no file has. */
static struct path path_of(const struct runtime_dir *dir, const char *name)
{
    struct path path = {""};

    if (dir->folder[0])
        (void)format_into(path.text, sizeof(path.text), "%s%s", dir->folder, name);
    return path;
}

int runtime_dir_open(struct runtime_dir *dir, struct error *err)
{
    /* Memory first: TMPDIR may be on a network, with another host's clock. */
    const char *const places[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};

    dir->heartbeat = dir->folder_fd = -1;
    dir->restore_at = NEVER;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (places[i] && places[i][0] == '/' &&
            format_into(dir->folder, sizeof(dir->folder), "%s/rankup-XXXXXX", places[i]) &&
            mkdtemp(dir->folder))
            return 0;
    }
    dir->folder[0] = '\0';
    return fail(err,
                "cannot make a folder in /dev/shm, TMPDIR or /tmp (%s), so heartbeats and error "
                "files go unseen; set TMPDIR to a folder that can be written",
                strerror(errno));
}

/* On the wall clock. */
static int64_t stamp_of(const struct stat *status)
{
    return (int64_t)status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec / 1000000;
}

/* Not inotify, of which a user has only 128. SIGCHLD is the one signal that is not passed on. */
static void watch_folder(struct runtime_dir *dir)
{
    int *fd = &dir->folder_fd;

    fd_close(fd);
    *fd = open(dir->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fcntl(*fd, F_SETSIG, SIGCHLD) < 0 || fcntl(*fd, F_NOTIFY, DN_DELETE | DN_MULTISHOT) < 0)
        fd_close(fd);
}

/* Takes whatever file has that name now, or makes it. -1 with errno. */
static int open_heartbeat(struct runtime_dir *dir)
{
    struct stat status;

    fd_close(&dir->heartbeat);
    if ((mkdir(dir->folder, 0700) < 0 && errno != EEXIST) || lstat(dir->folder, &status) < 0)
        return -1;
    /* Once it was removed, anyone could take the name. */
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
        errno = EEXIST;
        return -1;
    }
    watch_folder(dir);
    dir->heartbeat = open(path_of(dir, RUNTIME_DIR_HEARTBEAT).text,
                          O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    /* With a known time, so that no beat can have the same. */
    const struct timespec before[2] = {{.tv_nsec = UTIME_NOW},
                                       {.tv_sec = clock_wall() / SECOND - 1}};
    dir->beat_stamp = before[1].tv_sec * SECOND;
    return dir->heartbeat < 0 ? -1 : futimens(dir->heartbeat, before);
}

void runtime_dir_reset(struct runtime_dir *dir)
{
    /* runtime_dir_restore tries again, and tells of a failure. */
    if (dir->folder[0] && open_heartbeat(dir) == 0) {
        (void)unlink(path_of(dir, RUNTIME_DIR_ERROR).text);
        (void)unlink(path_of(dir, RUNTIME_DIR_STACK).text);
    }
    dir->excused = false;
    dir->restore_at = NEVER;
    dir->looked_at = dir->beat_at = clock_now();
}

int64_t runtime_dir_beat_at(struct runtime_dir *dir)
{
    int64_t now = clock_now();
    struct stat status;

    /* Whatever the wall clock has done, a new beat came since the last look. */
    if (fstat(dir->heartbeat, &status) == 0 && stamp_of(&status) != dir->beat_stamp) {
        dir->beat_stamp = stamp_of(&status);
        dir->beat_at = later(dir->looked_at, earlier(now, now - (clock_wall() - dir->beat_stamp)));
        dir->excused = false;
    }
    dir->looked_at = now;
    return dir->beat_at;
}

int runtime_dir_restore(struct runtime_dir *dir, struct error *err)
{
    struct stat held, named;

    if (!dir->folder[0])
        return 0;
    (void)runtime_dir_beat_at(dir);
    bool is_named = stat(path_of(dir, RUNTIME_DIR_HEARTBEAT).text, &named) == 0;
    if (is_named && fstat(dir->heartbeat, &held) == 0 && held.st_ino == named.st_ino) {
        dir->restore_at = NEVER;
        return 0;
    }
    /* A new file is the engine's. Without one a beat may be lost, but no hang may be hidden. */
    if (is_named || !dir->excused)
        dir->beat_at = clock_now();
    dir->excused = !is_named;
    dir->restore_at = earlier(dir->restore_at, clock_now() + RESTORE_DELAY);
    if (clock_now() < dir->restore_at)
        return 0;
    if (open_heartbeat(dir) == 0) {
        dir->restore_at = NEVER;
        return 0;
    }
    /* The cleaner is at work again. */
    dir->restore_at = clock_now() + RESTORE_DELAY;
    if (errno == ENOENT)
        return 0;
    dir->folder[0] = '\0';
    return fail(
        err,
        "the folder of RANKUP_HEARTBEAT_FILE was removed, and cannot be made again (%s), so "
        "heartbeats and error files go unseen",
        strerror(errno));
}

int64_t runtime_dir_next_look(const struct runtime_dir *dir)
{
    if (!dir->folder[0])
        return NEVER;
    return dir->folder_fd < 0 ? dir->looked_at + LOOK_INTERVAL : dir->restore_at;
}

void runtime_dir_read_error(const struct runtime_dir *dir, struct tail *tail)
{
    const struct path path = path_of(dir, RUNTIME_DIR_ERROR);
    struct text contents = {0};
    struct error absent;
    struct stat status;
    json_t *record = file_read(path.text, FILE_MAX, &contents, &absent) == 0
                         ? json_loadb(text_view(&contents), contents.length, JSON_ALLOW_NUL, NULL)
                         : NULL;
    const json_t *message = json_object_get(record, "message");
    const json_t *words = json_object_get(json_object_get(message, "extraInfo"), "py_callstack");

    if (!json_is_string(words))
        words = json_is_string(message) ? message : json_object_get(message, "message");
    if (json_string_length(words) && stat(path.text, &status) == 0) {
        int64_t written_at = clock_now() - later(clock_wall() - stamp_of(&status), 0);
        tail_clear(tail);
        tail_add(tail, json_string_value(words), json_string_length(words), written_at);
        tail->traceback_at = written_at;
        tail->is_record = true;
    }
    json_decref(record);
    text_free(&contents);
}

static bool is_descendant(long pid)
{
    struct process process = {.parent = (pid_t)pid};

    while (process.parent > 1 && process_find(process.parent, &process)) {
        if (process.parent == getpid())
            return true;
    }
    return false;
}

void runtime_dir_fetch_stacks(const struct runtime_dir *dir, pid_t but_for, struct text *dump)
{
    const struct path path = path_of(dir, RUNTIME_DIR_STACK);
    struct text contents = {0};
    struct error absent;
    char *end = NULL;
    long pid = file_read(path.text, FILE_MAX, &contents, &absent) == 0
                   ? strtol(text_view(&contents), &end, 10)
                   : 0;
    long number = end ? strtol(end, NULL, 10) : 0;
    size_t before = contents.length, last = before;

    /* A Python that is exiting has dropped its handler, and would die of the signal. */
    if (pid > 0 && pid <= INT_MAX && pid != but_for && number > 0 && number < NSIG &&
        is_descendant(pid) && process_handles_signal((pid_t)pid, (int)number) &&
        kill((pid_t)pid, (int)number) == 0) {
        /* The dump has no end mark, so it is over when the file has stopped growing. */
        for (int64_t give_up = clock_now() + DUMP_TIMEOUT; clock_now() < give_up;
             last = contents.length) {
            sleep_until(clock_now() + DUMP_POLL);
            text_free(&contents);
            if (file_read(path.text, FILE_MAX, &contents, &absent) < 0 ||
                (contents.length > before && contents.length == last))
                break;
        }
    }
    if (contents.length > before)
        text_add(dump, "%s", contents.data + before);
    text_free(&contents);
}

void runtime_dir_close(struct runtime_dir *dir)
{
    if (dir->folder[0]) {
        fd_close(&dir->heartbeat);
        fd_close(&dir->folder_fd);
        remove_tree(dir->folder);
    }
    dir->folder[0] = '\0';
}
