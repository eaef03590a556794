#include "proc/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/text.h"

enum { PROC_FILE_MAX = 16 << 20, PF_FORKNOEXEC = 0x40 };

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum { FIELD_STATE = 3, FIELD_PARENT = 4, FIELD_FLAGS = 9, FIELD_THREADS = 20, FIELD_BORN = 22 };

static bool read_proc_file(pid_t pid, const char *name, struct text *contents)
{
    char path[64];
    struct error gone;

    return format_into(path, sizeof(path), "/proc/%d/%s", (int)pid, name) &&
           file_read(path, PROC_FILE_MAX, contents, &gone) == 0;
}

static bool parse_stat(const char *stat, struct process *process)
{
    const char *name = strchr(stat, '(');
    const char *at = strrchr(stat, ')');
    long long fields[FIELD_BORN + 1] = {0};

    if (!name || !at || strlen(at) < 3)
        return false;
    (void)format_into(process->name, sizeof(process->name), "%.*s", (int)(at - name - 1), name + 1);
    char state = process->state = at[2];
    at += 3;
    for (int field = FIELD_STATE + 1; field <= FIELD_BORN; field++) {
        char *end;
        fields[field] = strtoll(at, &end, 10);
        at = end;
    }
    process->parent = (pid_t)fields[FIELD_PARENT];
    process->is_fork = fields[FIELD_FLAGS] & PF_FORKNOEXEC;
    process->born = fields[FIELD_BORN];
    /* A process whose first thread has ended shows as a zombie while the others run. */
    return (state != 'Z' && state != 'X') || fields[FIELD_THREADS] > 1;
}

bool process_find(pid_t pid, struct process *process)
{
    struct text stat = {0};

    *process = (struct process){.pid = pid};
    bool alive = read_proc_file(pid, "stat", &stat) && parse_stat(text_view(&stat), process);
    text_free(&stat);
    return alive;
}

struct process *process_list(int *count)
{
    struct text bytes = {0};
    DIR *folder = opendir("/proc");

    *count = 0;
    if (!folder)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct process process;
        long pid;
        if (parse_number(entry->d_name, 1, INT_MAX, &pid) && process_find((pid_t)pid, &process)) {
            text_add_bytes(&bytes, (const char *)&process, sizeof(process));
            ++*count;
        }
    }
    (void)closedir(folder);
    return (void *)text_take(&bytes);
}

/* For a kernel that does not list children. Every watcher of a node reads all of /proc then. */
static struct process *filter_descendants(int *count)
{
    int total = 0;
    struct process *all = process_list(&total);

    /* Moves them to the front, one generation after another. */
    *count = 0;
    for (int parent = -1; parent < *count; parent++) {
        pid_t parent_pid = parent < 0 ? getpid() : all[parent].pid;
        for (int i = *count; i < total; i++) {
            struct process child = all[i];
            if (child.parent != parent_pid)
                continue;
            all[i] = all[*count];
            all[(*count)++] = child;
        }
    }
    return all;
}

static bool is_listed(const struct text *list, pid_t pid)
{
    const struct process *items = (const void *)list->data;

    for (size_t i = 0; i < list->length / sizeof(*items); i++) {
        if (items[i].pid == pid)
            return true;
    }
    return false;
}

/* list holds an array of struct process. Each thread has children of its own. */
static void add_children(pid_t parent, struct text *list)
{
    char name[NAME_MAX + 32];
    DIR *threads =
        format_into(name, sizeof(name), "/proc/%d/task", (int)parent) ? opendir(name) : NULL;

    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        struct text pids = {0};
        struct process child;
        if (entry->d_name[0] != '.' &&
            format_into(name, sizeof(name), "task/%s/children", entry->d_name))
            (void)read_proc_file(parent, name, &pids);
        char *at = pids.data;
        for (pid_t pid; at && (pid = (pid_t)strtol(at, &at, 10)) > 0;) {
            if (!is_listed(list, pid) && process_find(pid, &child))
                text_add_bytes(list, (const char *)&child, sizeof(child));
        }
        text_free(&pids);
    }
    if (threads)
        (void)closedir(threads);
}

struct process *process_list_descendants(int *count)
{
    struct text list = {0};

    if (process_count_children(getpid()) < 0)
        return filter_descendants(count);
    *count = 0;
    /* The second pass finds those whose parent has died meanwhile, if the caller adopts them. */
    for (int pass = 0; pass < 2; pass++) {
        add_children(getpid(), &list);
        for (; (size_t)*count < list.length / sizeof(struct process); ++*count)
            add_children(((const struct process *)(void *)list.data)[*count].pid, &list);
    }
    return (void *)text_take(&list);
}

int process_count_children(pid_t pid)
{
    struct text list = {0};
    char name[64];
    int count = format_into(name, sizeof(name), "task/%d/children", (int)pid) &&
                        read_proc_file(pid, name, &list)
                    ? 0
                    : -1;

    for (size_t i = 0; count >= 0 && i < list.length; i++)
        count += list.data[i] == ' ';
    text_free(&list);
    return count;
}

bool process_title_has(pid_t pid, const char *part)
{
    struct text title = {0};
    bool has = read_proc_file(pid, "cmdline", &title) && strstr(text_view(&title), part);

    text_free(&title);
    return has;
}

bool process_handles_signal(pid_t pid, int number)
{
    struct text status = {0};
    const char *line =
        read_proc_file(pid, "status", &status) ? strstr(text_view(&status), "\nSigCgt:") : NULL;
    unsigned long long caught = line ? strtoull(strchr(line, ':') + 1, NULL, 16) : 0;

    text_free(&status);
    return (caught >> (number - 1) & 1) != 0;
}

static void read_strings(pid_t pid, const char *name, struct strlist *strings)
{
    struct text block = {0};

    if (read_proc_file(pid, name, &block)) {
        for (size_t at = 0; at < block.length; at += strlen(block.data + at) + 1)
            strlist_add(strings, "%s", block.data + at);
    }
    text_free(&block);
}

void process_read_command(pid_t pid, struct strlist *command)
{
    read_strings(pid, "cmdline", command);
}

static bool names_a_file(const char *path)
{
    return path[0] == '/' && !ends_with(path, " (deleted)") && !starts_with(path, "/proc/") &&
           (!starts_with(path, "/dev/") || starts_with(path, "/dev/shm/"));
}

struct cpu_times process_cpu_times(pid_t pid)
{
    struct text numbers = {0};
    struct cpu_times times = {0};
    char *rest;

    if (read_proc_file(pid, "schedstat", &numbers)) {
        times.ran = strtoll(text_view(&numbers), &rest, 10);
        times.waited = strtoll(rest, NULL, 10);
    }
    text_free(&numbers);
    return times;
}

struct thread_use *process_list_threads(pid_t pid, int *count)
{
    static const char sleeps_key[] = "\nvoluntary_ctxt_switches:";
    char path[PATH_MAX];
    DIR *tasks = format_into(path, sizeof(path), "/proc/%d/task", (int)pid) ? opendir(path) : NULL;
    struct thread_use *threads = NULL;

    *count = 0;
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        struct text times = {0}, status = {0};
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0 && format_into(path, sizeof(path), "task/%d/schedstat", (int)id))
            (void)read_proc_file(pid, path, &times);
        if (times.length && format_into(path, sizeof(path), "task/%d/status", (int)id))
            (void)read_proc_file(pid, path, &status);
        const char *sleeps = strstr(text_view(&status), sleeps_key);
        if (sleeps) {
            threads = must_have(reallocarray(threads, (size_t)*count + 1, sizeof(*threads)));
            threads[(*count)++] =
                (struct thread_use){id, strtoll(text_view(&times), NULL, 10),
                                    strtol(sleeps + strlen(sleeps_key), NULL, 10)};
        }
        text_free(&times);
        text_free(&status);
    }
    if (tasks)
        (void)closedir(tasks);
    return threads;
}

void process_list_written_files(pid_t pid, struct strlist *paths)
{
    char path[PATH_MAX];
    DIR *fds = format_into(path, sizeof(path), "/proc/%d/fd", (int)pid) ? opendir(path) : NULL;

    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        struct stat link;
        /* The link's own mode is that of the descriptor. */
        bool is_written = fstatat(dirfd(fds), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
                          S_ISLNK(link.st_mode) && (link.st_mode & S_IWUSR);
        ssize_t length =
            is_written ? readlinkat(dirfd(fds), entry->d_name, path, sizeof(path) - 1) : 0;
        path[length > 0 ? length : 0] = '\0';
        if (names_a_file(path))
            strlist_add(paths, "%s", path);
    }
    if (fds)
        (void)closedir(fds);
}

bool process_reads_terminal(pid_t pid)
{
    char link[64], path[64] = "";

    return format_into(link, sizeof(link), "/proc/%d/fd/0", (int)pid) &&
           readlink(link, path, sizeof(path) - 1) > 0 &&
           (starts_with(path, "/dev/pts/") || starts_with(path, "/dev/tty") ||
            strcmp(path, "/dev/console") == 0);
}

void process_read_env(pid_t pid, struct strlist *env)
{
    read_strings(pid, "environ", env);
}

long process_env_number(pid_t pid, const char *name)
{
    struct strlist env = {0};

    process_read_env(pid, &env);
    long number = env_number(&env, name);
    strlist_free(&env);
    return number;
}
