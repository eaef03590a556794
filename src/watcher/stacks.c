#include "watcher/stacks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/strlist.h"
#include "util/thread.h"

enum { FRAMES_MAX = 16, PATH_SHOWN_MAX = 100, REST_SHOWN_MAX = 80, SAVE_TIMEOUT = SECOND };

/* The path from its package on, if it is of Python's or an installed one; else NULL. */
static const char *library_name(const char *path)
{
    const char *packages = strstr(path, "-packages/"), *python = strstr(path, "/lib/python3");

    python = python ? python : strstr(path, "/lib64/python3");
    if (packages)
        return packages + strlen("-packages/");
    if (python && strchr(strstr(python, "python3"), '/'))
        return strchr(strstr(python, "python3"), '/') + 1;
    return starts_with(path, "<frozen ") ? path : NULL;
}

/* Gives whether it is a library's. A line of another form is the user's, and stays as it is. */
static bool add_frame(char *line, const char *folder, struct strlist *frames)
{
    static const char opening[] = "File \"", closing[] = "\", line ";
    char *end = starts_with(line, opening) ? strstr(line, closing) : NULL;

    if (!end) {
        strlist_add(frames, "%.*s", PATH_SHOWN_MAX + REST_SHOWN_MAX, line);
        return false;
    }
    *end = '\0';
    const char *path = line + strlen(opening), *library = library_name(path);
    if (library)
        path = library;
    else if (folder && starts_with(path, folder) && path[strlen(folder)] == '/')
        path += strlen(folder) + 1;
    size_t skipped = strlen(path) > PATH_SHOWN_MAX ? strlen(path) - PATH_SHOWN_MAX : 0;
    strlist_add(frames, "%s%s:%.*s", skipped ? "..." : "", path + skipped, REST_SHOWN_MAX,
                end + strlen(closing));
    return library;
}

void stacks_summarize(const char *dump, const char *folder, struct text *own, struct text *inside)
{
    struct strlist lines = {0}, all = {0}, users = {0};
    const char *thread = "";
    bool is_inside = false;

    for (const char *at = dump; (at = strstr(at, "(most recent call first):\n")); at++)
        thread = strchr(at, '\n') + 1;
    strlist_add_split(&lines, thread, '\n');
    for (size_t i = 0; i < lines.count && lines.items[i][0] == ' '; i++) {
        bool is_library = add_frame(lines.items[i] + strspn(lines.items[i], " "), folder, &all);
        is_inside |= i == 0 && is_library;
        if (!is_library)
            strlist_add(&users, "%s", all.items[i]);
    }
    const struct strlist *shown = users.count ? &users : &all;
    for (size_t i = 0; i < shown->count && i < FRAMES_MAX; i++)
        text_add(own, "%s%s", i ? "\n" : "", shown->items[i]);
    if (is_inside && users.count)
        text_add(inside, "%s", all.items[0]);
    strlist_free(&users);
    strlist_free(&all);
    strlist_free(&lines);
}

struct saving {
    struct thread thread;
    bool is_stuck;
    char path[PATH_MAX];
    char *dump;
    int result;
    struct error err;
};

static void save_on_thread(void *argument)
{
    struct saving *saving = argument;

    saving->result = file_write(saving->path, saving->dump, &saving->err);
}

int stacks_save(const char *folder, const char *dump, struct error *err)
{
    /* Static, since a thread that is given up on may use it to the end. */
    static struct saving saving;

    if (saving.is_stuck && poll_one(saving.thread.done, POLLIN, 0, err) > 0) {
        thread_finish(&saving.thread);
        saving.is_stuck = false;
    }
    if (!saving.is_stuck) {
        replace_string(&saving.dump, dump);
        (void)format_into(saving.path, sizeof(saving.path), "%s/stacks.txt", folder);
        if (thread_start(&saving.thread, save_on_thread, &saving, err) < 0)
            return -1;
        saving.is_stuck =
            poll_one(saving.thread.done, POLLIN, clock_now() + SAVE_TIMEOUT, err) <= 0;
    }
    if (saving.is_stuck)
        return fail(err, "the stacks may be missing from --log-dir, whose file system is slow");
    thread_finish(&saving.thread);
    return saving.result < 0 ? fail(err, "%s", saving.err.text) : 0;
}
