#include "watch/mailbox.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/json.h"
#include "util/process.h"

enum {
    FILE_MAX = 16 << 20,
    DUMP_PATIENCE = 2 * SECOND,
    DUMP_POLL = 50,
    FRAMES_MAX = 16,
    FRAME_MAX = 200,
};

struct path {
    char text[PATH_MAX];
};

/* Without a folder, a path that no file has. */
static struct path path_of(const struct mailbox *mailbox, const char *name)
{
    struct path path = {""};

    if (mailbox->folder[0])
        (void)format_into(path.text, sizeof(path.text), "%s%s", mailbox->folder, name);
    return path;
}

int mailbox_open(struct mailbox *mailbox, struct error *err)
{
    /* Memory first: TMPDIR may be on a network, with another host's clock. */
    const char *const places[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (places[i] && places[i][0] == '/' &&
            format_into(mailbox->folder, sizeof(mailbox->folder), "%s/rankup-XXXXXX", places[i]) &&
            mkdtemp(mailbox->folder))
            return 0;
    }
    mailbox->folder[0] = '\0';
    return fail(err,
                "cannot make a folder in /dev/shm, TMPDIR or /tmp (%s), so heartbeats and error "
                "files go unseen; set TMPDIR to a folder that can be written",
                strerror(errno));
}

/* The file's time on the wall clock, or 0. */
static int64_t stamp_of(const struct path *path)
{
    struct stat status;

    if (stat(path->text, &status) < 0)
        return 0;
    return (int64_t)status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000000;
}

void mailbox_reset(struct mailbox *mailbox)
{
    const struct path heartbeat = path_of(mailbox, MAILBOX_HEARTBEAT);
    int fd = open(heartbeat.text, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);

    fd_close(&fd);
    (void)unlink(path_of(mailbox, MAILBOX_ERROR).text);
    (void)unlink(path_of(mailbox, MAILBOX_STACK).text);
    mailbox->beat_stamp = stamp_of(&heartbeat);
    mailbox->looked_at = mailbox->beat_at = clock_now();
}

int64_t mailbox_beat_at(struct mailbox *mailbox)
{
    const struct path heartbeat = path_of(mailbox, MAILBOX_HEARTBEAT);
    int64_t stamp = stamp_of(&heartbeat), now = clock_now();

    /* Whatever the wall clock has done, a new beat came since the last look. */
    if (stamp && stamp != mailbox->beat_stamp)
        mailbox->beat_at = later(mailbox->looked_at, earlier(now, now - (clock_wall() - stamp)));
    mailbox->beat_stamp = stamp;
    mailbox->looked_at = now;
    return mailbox->beat_at;
}

void mailbox_read_error(const struct mailbox *mailbox, struct tail *tail)
{
    const struct path path = path_of(mailbox, MAILBOX_ERROR);
    struct text contents = {0};
    struct error absent;
    json_t *record = file_read(path.text, FILE_MAX, &contents, &absent) == 0
                         ? json_loadb(text_view(&contents), contents.length, JSON_ALLOW_NUL, NULL)
                         : NULL;
    const json_t *message = json_object_get(record, "message");
    const json_t *words = json_object_get(json_object_get(message, "extraInfo"), "py_callstack");

    if (!json_is_string(words))
        words = json_is_string(message) ? message : json_object_get(message, "message");
    if (json_string_length(words)) {
        int64_t written_at = clock_now() - later(clock_wall() - stamp_of(&path), 0);
        tail->length = 0;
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

/* faulthandler gives the main thread last, and each frame on a line that starts with spaces. */
static void add_last_thread(const char *dump, struct text *stack)
{
    const char *frames = NULL;

    for (const char *at = dump; (at = strstr(at, "(most recent call first):\n")); at++)
        frames = strchr(at, '\n') + 1;
    for (int count = 0; frames && *frames == ' ' && count < FRAMES_MAX; count++) {
        size_t length = strcspn(frames, "\n");
        size_t skipped = length > FRAME_MAX ? length - FRAME_MAX : 0;
        text_add(stack, "%s%s%.*s", count ? "\n" : "", skipped ? "  ..." : "",
                 (int)(length - skipped), frames + skipped);
        frames += length + (frames[length] == '\n');
    }
}

void mailbox_fetch_stack(const struct mailbox *mailbox, struct text *stack)
{
    const struct path path = path_of(mailbox, MAILBOX_STACK);
    struct text contents = {0};
    struct error absent;
    char *end = NULL;
    long pid = file_read(path.text, FILE_MAX, &contents, &absent) == 0
                   ? strtol(text_view(&contents), &end, 10)
                   : 0;
    long number = end ? strtol(end, NULL, 10) : 0;
    size_t before = contents.length, last = before;

    if (pid > 0 && pid <= INT_MAX && number > 0 && number < NSIG && is_descendant(pid) &&
        kill((pid_t)pid, (int)number) == 0) {
        /* The dump has no end mark, so it is over when the file has stopped growing. */
        for (int64_t give_up = clock_now() + DUMP_PATIENCE; clock_now() < give_up;
             last = contents.length) {
            sleep_until(clock_now() + DUMP_POLL);
            text_free(&contents);
            if (file_read(path.text, FILE_MAX, &contents, &absent) < 0 ||
                (contents.length > before && contents.length == last))
                break;
        }
    }
    if (contents.length > before && !contents.failed)
        add_last_thread(contents.data + before, stack);
    text_free(&contents);
}

void mailbox_close(struct mailbox *mailbox)
{
    if (mailbox->folder[0])
        remove_tree(mailbox->folder);
    mailbox->folder[0] = '\0';
}
