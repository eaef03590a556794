#include "shim/slips.h"

#include <string.h>

#include "shim/placeholders.h"
#include "util/say.h"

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

void slips_list(const struct options *options, struct strlist *notes)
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
        if (paths[i].path)
            check_percents(paths[i].option, paths[i].path, paths[i].expanded, notes);
    }
}
