#include "engine/placeholders.h"

#include <stdlib.h>
#include <string.h>

#include "util/compare.h"
#include "util/memory.h"
#include "util/text.h"

struct placeholder {
    const char *name;
    const char *text; /* the value, unless it is number */
    int number;       /* -1 with no text: there is no value */
    const char *why_none;
};

static bool is_flag_with_only(const char *word, const char *opening, size_t length)
{
    return word[0] == '-' && opening > word + strspn(word, "-") + 1 &&
           strchr(word, '=') == opening - 1 && !opening[length];
}

/* key=%{resume}, also in the quotes that Hydra needs, and with a path below the checkpoint. */
static bool is_assignment(const char *word, const char *opening, size_t length)
{
    const char *value = opening - (opening > word && strchr("'\"", opening[-1]));
    const char *rest = opening + length;

    return value > word + strspn(word, "-+") + 1 && value[-1] == '=' && !strpbrk(word, " \t\n,;") &&
           strchr(value < opening ? "/'\"" : "/", *rest);
}

/* The nth placeholder; past the last, one without a name. */
static struct placeholder list(const struct rank_info *info, size_t nth)
{
    bool in_array = info->job.ids.array_job && info->job.ids.array_job[0];
    const struct placeholder known[] = {
        {"rank", .number = info->rank},
        {"world_size", .number = info->world_size},
        {"local_rank", .number = info->local_rank},
        {"local_world_size", .number = info->local_world_size},
        {"node_rank", .number = info->node_rank},
        {"nodes", .number = info->nodes},
        {"device", .number = rank_info_device(info, 0), .why_none = "this rank has no GPU"},
        {"master_addr", .text = info->job.master_addr},
        {"master_port", .number = info->job.master_port},
        {"job", .text = info->job.ids.job},
        {"step", .text = info->job.ids.step},
        {"array_job", .text = in_array ? info->job.ids.array_job : info->job.ids.job},
        {"array_task", .text = in_array ? info->job.ids.array_task : "0"},
        {"run_id", .text = info->job.ids.run_id},
        {"attempt", .number = info->attempt},
        {"seed", .text = info->job.seed, .number = -1, .why_none = "the job has no --seed"},
        {"resume", .text = info->job.resume, .number = -1,
         .why_none = "the job resumes from nothing"},
    };

    return nth < COUNT_OF(known) ? known[nth] : (struct placeholder){0};
}

/* The placeholder that opening, a "%{", starts; or one without a name. */
static struct placeholder find(const struct rank_info *info, const char *opening)
{
    for (size_t i = 0;; i++) {
        struct placeholder one = list(info, i);
        if (!one.name ||
            (starts_with(opening + 2, one.name) && opening[2 + strlen(one.name)] == '}'))
            return one;
    }
}

/* The length of the %{if_resume:TEXT} at opening, or 0 if there is none. */
static size_t condition_length(const char *opening)
{
    int depth = 0;

    for (const char *at = opening; starts_with(opening, IF_RESUME) && *at; at++) {
        depth += (*at == '{') - (*at == '}');
        if (*at == '}' && depth == 0)
            return (size_t)(at + 1 - opening);
    }
    return 0;
}

bool placeholders_know(const char *opening)
{
    return find(&(struct rank_info){0}, opening).name || condition_length(opening);
}

const char *placeholders_nearest(const char *name)
{
    const char *nearest = NULL, *known;
    size_t nearest_distance = strlen(name) / 4 + 1;

    for (size_t i = 0; (known = list(&(struct rank_info){0}, i).name); i++) {
        if (edit_distance(name, known) < nearest_distance) {
            nearest_distance = edit_distance(name, known);
            nearest = known;
        }
    }
    return nearest;
}

enum outcome { FAILED = -1, EXPANDED, DROPPED };

static enum outcome do_without(const struct placeholder *found, const char *word,
                               const char *opening, enum word_kind kind, struct error *err)
{
    size_t length = strlen(found->name) + strlen("%{}");
    bool is_resume = strcmp(found->name, "resume") == 0;

    if ((kind == WORD_ARGUMENT && is_flag_with_only(word, opening, length)) ||
        (kind != WORD_PATH && is_resume && is_assignment(word, opening, length)))
        return DROPPED;
    return fail(err,
                "%%{%s} in '%s' has no value, since %s; only an argument of the form "
                "--flag=%%{%s}%s can do without one, and is then dropped",
                found->name, word, found->why_none, found->name,
                is_resume ? ", key=%{resume} or %{if_resume:%{resume}}" : "");
}

/* Leaves only the TEXT of each %{if_resume:TEXT}. Gives whether there was one. */
static bool strip_conditions(char *word)
{
    bool found = false;

    for (char *at = word; *at;) {
        size_t length = condition_length(at);
        if (length) {
            memmove(at + length - 1, at + length, strlen(at + length) + 1);
            memmove(at, at + strlen(IF_RESUME), strlen(at + strlen(IF_RESUME)) + 1);
            found = true;
        } else {
            at += starts_with(at, "%%{") ? 3 : 1;
        }
    }
    return found;
}

static enum outcome replace_names(const struct rank_info *info, const char *word,
                                  enum word_kind kind, struct text *out, struct error *err)
{
    for (const char *at = word; *at;) {
        struct placeholder found = starts_with(at, "%{") ? find(info, at) : (struct placeholder){0};
        if (starts_with(at, "%%{")) {
            text_add_bytes(out, "%{", 2);
            at += 3;
            continue;
        }
        if (!found.name) {
            text_add_bytes(out, at++, 1);
            continue;
        }
        if (found.text)
            text_add(out, "%s", found.text);
        else if (found.number >= 0)
            text_add(out, "%d", found.number);
        else
            return do_without(&found, word, at, kind, err);
        at += strlen(found.name) + strlen("%{}");
    }
    return EXPANDED;
}

/* As in sh -ec 'SCRIPT' or python -c 'SCRIPT', where the next word would take its place. */
static bool is_script(const char *previous, const char *word)
{
    const char *opening = strstr(word, IF_RESUME);

    return previous[0] == '-' && previous[1] != '-' && ends_with(previous, "c") &&
           (word + strcspn(word, " \t\n") < opening ||
            strpbrk(opening + condition_length(opening), " \t\n"));
}

static enum outcome expand_word(const struct rank_info *info, const char *previous,
                                const char *word, enum word_kind kind, struct text *out,
                                struct error *err)
{
    char *plain = must_have(strdup(word));
    enum outcome outcome = DROPPED;

    if (!strip_conditions(plain) || info->job.resume)
        outcome = replace_names(info, plain, kind, out, err);
    else if (kind == WORD_PATH || is_script(previous, word))
        outcome = fail(err,
                       "%%{if_resume:...} would drop all of '%s', since the job resumes from "
                       "nothing; give it an argument of its own, or in a shell's script write "
                       "${RANKUP_RESUME:+TEXT}",
                       word);
    free(plain);
    return outcome;
}

int placeholders_expand(const struct rank_info *info, char *const *words, enum word_kind kind,
                        struct strlist *out, struct error *err)
{
    for (const char *previous = ""; words && *words; previous = *words++) {
        struct text word = {0};
        enum outcome outcome = expand_word(info, previous, *words, kind, &word, err);
        if (outcome == EXPANDED)
            strlist_add(out, "%s", text_view(&word));
        text_free(&word);
        if (outcome == FAILED)
            return -1;
    }
    return 0;
}

int placeholders_expand_one(const struct rank_info *info, char *word, char **out, struct error *err)
{
    struct strlist words = {0};
    int result = placeholders_expand(info, (char *[]){word, NULL}, WORD_PATH, &words, err);

    replace_string(out, words.count ? words.items[0] : NULL);
    strlist_free(&words);
    return result;
}
