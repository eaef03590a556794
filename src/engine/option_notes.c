#include "engine/option_notes.h"

#include <ctype.h>
#include <string.h>

#include "engine/placeholders.h"
#include "util/log.h"
#include "util/number.h"

/* What to write for one of the letters of sbatch's file names, or NULL. */
static const char *placeholder_for(char letter)
{
    static const struct {
        char letter;
        const char *instead;
    } patterns[] = {
        {'j', "%{job}"},
        {'J', "%{job}.%{step}"},
        {'s', "%{step}"},
        {'A', "%{array_job}"},
        {'a', "%{array_task}"},
        {'b', "%{array_task}"},
        {'t', "%{rank}"},
        {'n', "%{node_rank}"},
        {'N', "%{node_rank}, or $SLURMD_NODENAME in a shell"},
        {'x', "$SLURM_JOB_NAME in a shell"},
        {'u', "$USER in a shell"},
        {'r', "$SLURM_RESTART_COUNT in a shell"},
        {'S', "%{job}"},
    };

    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (patterns[i].letter == letter)
            return patterns[i].instead;
    }
    return NULL;
}

static void check_percents(const char *option, const char *path, bool expanded,
                           struct strlist *notes)
{
    for (const char *at = path; (at = strchr(at, '%')); at++) {
        int width = (int)strspn(at + 1, "0123456789");
        const char *instead = placeholder_for(at[1 + width]);
        if (at[1] == '%')
            at++;
        else if (instead)
            strlist_add(
                notes, NOTE_PREFIX "--%s %s: %.*s is sbatch's pattern, and stays as it is here%s%s",
                option, path, width + 2, at, expanded ? "; write " : "", expanded ? instead : "");
        else if (at[1] == '{' && !(expanded && placeholders_know(at)))
            strlist_add(notes, NOTE_PREFIX "--%s %s: %.*s} stays as it is; %s", option, path,
                        (int)strcspn(at, "}"), at,
                        expanded ? "rankup --help lists the placeholders"
                                 : "this option takes no placeholders");
    }
}

static void check_path(const char *option, const char *path, struct strlist *notes)
{
    const char *dollar = strchr(path, '$');
    const char *what = NULL;

    if (dollar && (isupper((unsigned char)dollar[1]) || dollar[1] == '{' || dollar[1] == '('))
        what = "a variable that no shell has expanded; write it out";
    else if (path[0] == '-')
        what =
            "a dash at its start, and is not an option or stdout; if it is meant, start it with ./";
    else if (isspace((unsigned char)path[0]) || isspace((unsigned char)path[strlen(path) - 1]))
        what = "white space at an end; remove it, or save the script without CRLF";
    if (what)
        strlist_add(notes, NOTE_PREFIX "--%s '%s': the name has %s", option, path, what);
}

static void check_shown_ranks(const char *list, int ranks, struct strlist *notes)
{
    for (int rank = 0; rank < ranks; rank++) {
        if (list_has_number(list, rank) > 0)
            return;
    }
    strlist_add(
        notes,
        NOTE_PREFIX
        "--show-ranks %s hides all output, since the job's last rank is %d; name ranks that it has",
        list, ranks - 1);
}

static void check_edits(const struct strlist *edits, struct strlist *notes)
{
    for (size_t i = 0; i < edits->count; i++) {
        const char *edit = edits->items[i];
        int length = (int)strcspn(edit, "=");
        if ((int)strcspn(edit, ",;*?$") < length)
            strlist_add(notes,
                        NOTE_PREFIX "--%s takes '%.*s' as the name of one variable; give the "
                                    "option once for each plain name",
                        edit[length] ? "env" : "unset", length, edit);
    }
}

void option_notes_list(const struct options *options, int ranks, struct strlist *notes)
{
    const struct {
        const char *option, *path;
        bool expanded;
    } paths[] = {
        {"report", options->watch.report, true},
        {"log-dir", options->watch.log_dir, true},
        {"resume", options->resume, true},
        {"resume-marker", options->resume_marker, false},
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (!paths[i].path)
            continue;
        check_percents(paths[i].option, paths[i].path, paths[i].expanded, notes);
        check_path(paths[i].option, paths[i].path, notes);
    }
    strlist_add_all(notes, options->notes.items);
    check_edits(&options->env_edits, notes);
    if (options->watch.show_ranks)
        check_shown_ranks(options->watch.show_ranks, ranks, notes);
    /* As in `--watch true python train.py`, which would succeed at once. */
    char *const *command = options->command;
    if (command[0] && command[1] &&
        (strcmp(command[0], "true") == 0 || strcmp(command[0], "false") == 0))
        strlist_add(notes,
                    NOTE_PREFIX "the command is '%s', which ignores '%s'; a switch takes no value, "
                                "and is undone by its --no- form",
                    command[0], command[1]);
}
