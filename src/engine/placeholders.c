#include "engine/placeholders.h"

#include <string.h>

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

/* The placeholder that opening, a "%{", starts; or one without a name. */
static struct placeholder find(const struct rank_info *info, const char *opening)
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

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (starts_with(opening + 2, known[i].name) && opening[2 + strlen(known[i].name)] == '}')
            return known[i];
    }
    return (struct placeholder){0};
}

bool placeholders_know(const char *opening)
{
    return find(&(struct rank_info){0}, opening).name != NULL;
}

/* Gives 1 for a word that is to be dropped. */
static int expand_word(const struct rank_info *info, const char *word, bool may_drop,
                       struct text *out, struct error *err)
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
        size_t length = strlen(found.name) + strlen("%{}");
        if (found.text)
            text_add(out, "%s", found.text);
        else if (found.number >= 0)
            text_add(out, "%d", found.number);
        else if (may_drop && is_flag_with_only(word, at, length))
            return 1;
        else
            return fail(err,
                        "%%{%s} in '%s' has no value, since %s; only an argument of the form "
                        "--flag=%%{%s} can do without one, and is then dropped",
                        found.name, word, found.why_none, found.name);
        at += length;
    }
    return 0;
}

int placeholders_expand(const struct rank_info *info, char *const *words, bool may_drop,
                        struct strlist *out, struct error *err)
{
    for (; words && *words; words++) {
        struct text word = {0};
        int outcome = expand_word(info, *words, may_drop, &word, err);
        if (outcome == 0)
            strlist_add(out, "%s", text_view(&word));
        text_free(&word);
        if (outcome < 0)
            return -1;
    }
    return 0;
}

int placeholders_expand_one(const struct rank_info *info, char *word, char **out, struct error *err)
{
    struct strlist words = {0};
    int result = placeholders_expand(info, (char *[]){word, NULL}, false, &words, err);

    replace_string(out, words.count ? words.items[0] : NULL);
    strlist_free(&words);
    return result;
}
