#include "watcher/saves.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/checkpoint.h"
#include "util/text.h"

enum { LOOK_TIMEOUT = SECOND / 10, LOOK_INTERVAL = SECOND / 5, UNRELATED_MAX = 4096 };

static bool belongs_to(const char *file, const char *checkpoint)
{
    size_t length = strlen(checkpoint);

    return length && starts_with(file, checkpoint) &&
           (!file[length] || (file[length] == '/' && !name_is_log(base_name(file))));
}

static bool find_owner(const struct saves *saves, struct save *found)
{
    struct strlist related = {0};
    bool is_found = false;

    checkpoint_list_related(saves->pattern, NAME_ANONYMOUS, &related);
    for (size_t i = 0; i < related.count && !is_found; i++) {
        if (!realpath(related.items[i], found->real))
            continue;
        (void)format_into(found->name, sizeof(found->name), "%s", related.items[i]);
        for (size_t j = 0; j < saves->unknown.count; j++)
            is_found |= belongs_to(saves->unknown.items[j], found->real);
        found->is_folder = !strlist_has(&saves->unknown, found->real);
    }
    strlist_free(&related);
    return is_found;
}

static void search(const struct saves *saves, struct save *found)
{
    char *name = checkpoint_find_unfinished(saves->pattern, saves->marker);

    if (name && realpath(name, found->real))
        (void)format_into(found->name, sizeof(found->name), "%s", name);
    found->is_folder = found->name[0];
    free(name);
}

/* Leaves in unknown only what is known to be unrelated, and not what was renamed meanwhile. */
static void look(void *argument)
{
    struct saves *saves = argument;
    struct strlist unrelated = {0};
    struct save other = {0};

    if (saves->unknown.count && find_owner(saves, &other)) {
        saves->found = other;
    } else {
        for (size_t i = 0; i < saves->unknown.count; i++) {
            if (access(saves->unknown.items[i], F_OK) == 0)
                strlist_add(&unrelated, "%s", saves->unknown.items[i]);
        }
        if (saves->found.name[0] && !checkpoint_may_be_unfinished(saves->found.name, saves->pattern,
                                                                  saves->marker, saves->was_open))
            saves->found = (struct save){0};
        if (saves->searches)
            search(saves, &saves->found);
    }
    strlist_free(&saves->unknown);
    saves->unknown = unrelated;
}

static bool finish_look(struct saves *saves)
{
    struct error ignored;

    if (poll_one(saves->thread.done, POLLIN, clock_now() + LOOK_TIMEOUT, &ignored) <= 0)
        return false;
    thread_finish(&saves->thread);
    saves->is_looking = false;
    if (strcmp(saves->current.real, saves->found.real) != 0) {
        saves->open_at = saves->searches ? 0 : clock_now();
        saves->writer = 0;
    }
    saves->current = saves->found;
    if (saves->unrelated.count > UNRELATED_MAX)
        strlist_free(&saves->unrelated);
    strlist_add_all(&saves->unrelated, saves->unknown.items);
    return true;
}

/* Gives whether a file of the current save is open, and else lists the files that are new. */
static bool scan(struct saves *saves, const struct process *processes, int count)
{
    bool is_open = false;

    strlist_free(&saves->unknown);
    for (int i = 0; i < count && !is_open; i++) {
        struct strlist files = {0};
        process_list_written_files(processes[i].pid, &files);
        for (size_t j = 0; j < files.count && !is_open; j++) {
            const char *file = files.items[j];
            is_open = belongs_to(file, saves->current.real);
            if (!is_open && !strlist_has(&saves->unrelated, file) &&
                !strlist_has(&saves->unknown, file))
                strlist_add(&saves->unknown, "%s", file);
        }
        if (is_open) {
            saves->writer = processes[i].pid;
            saves->open_at = clock_now();
        }
        strlist_free(&files);
    }
    return is_open;
}

bool saves_go_on(struct saves *saves, const struct process *processes, int count, bool searches)
{
    struct error err;

    if ((saves->is_looking && !finish_look(saves)) || scan(saves, processes, count))
        return true;
    if (!saves->unknown.count && !saves->current.name[0] && !searches)
        return false;
    /* A folder may have a file for each rank. */
    if (!saves->unknown.count && saves->current.is_folder &&
        clock_now() < saves->looked_at + LOOK_INTERVAL)
        return true;
    saves->looked_at = clock_now();
    saves->searches = searches && !saves->current.name[0];
    saves->found = saves->current;
    saves->was_open = clock_now() - saves->open_at < SAVE_PAUSE_MAX;
    saves->is_looking = thread_start(&saves->thread, look, saves, &err) == 0;
    if (!saves->is_looking || !finish_look(saves))
        return true;
    /* For the writer of one that was just found. */
    if (saves->current.name[0])
        (void)scan(saves, processes, count);
    return saves->current.name[0];
}
