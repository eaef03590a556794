#include "engine/placeholder_notes.h"

#include <ctype.h>
#include <string.h>

#include "engine/placeholders.h"
#include "util/compare.h"
#include "util/log.h"

static void list_words(const struct options *options, struct strlist *words)
{
    strlist_add_all(words, options->command);
    strlist_add_all(words, options->env_edits.items);
}

/* The next "%{" that is not escaped, or NULL. */
static const char *next_opening(const char *word, const char *from)
{
    const char *at = strstr(from, "%{");

    while (at && at > word && at[-1] == '%')
        at = strstr(at + 2, "%{");
    return at;
}

static bool has_placeholder_of_resume(const char *word)
{
    for (const char *at = word; (at = next_opening(word, at)); at += 2) {
        if (starts_with(at, "%{resume}") || (starts_with(at, IF_RESUME) && placeholders_know(at)))
            return true;
    }
    return false;
}

static bool passes_resume(const char *word)
{
    return has_placeholder_of_resume(word) || strstr(word, "RANKUP_RESUME");
}

static bool any_word(const struct options *options, bool (*holds)(const char *word))
{
    struct strlist words = {0};
    bool found = false;

    list_words(options, &words);
    for (size_t i = 0; i < words.count; i++)
        found |= holds(words.items[i]);
    strlist_free(&words);
    return found;
}

enum resume_use placeholder_use_of_resume(const struct options *options,
                                          const struct rank_info *info)
{
    struct strlist words = {0};
    struct error why;
    bool expands =
        placeholders_expand(info, options->command, WORD_ARGUMENT, &words, &why) == 0 &&
        placeholders_expand(info, options->env_edits.items, WORD_VARIABLE, &words, &why) == 0;

    strlist_free(&words);
    if (!any_word(options, passes_resume))
        return RESUME_OFFERED;
    return expands ? RESUME_PASSED : RESUME_REQUIRED;
}

/* What is meant by the unknown placeholder at opening, without its braces; or NULL. */
static const char *guess(const char *opening)
{
    static const char *const for_resume[] = {"checkpoint", "ckpt", "resume_from", "resume_path"};
    char name[EDIT_LENGTH_MAX] = "";
    size_t length = 0;

    for (const char *at = opening + 2 + strspn(opening + 2, " ");
         length + 1 < sizeof(name) && (isalnum((unsigned char)*at) || *at == '_' || *at == '-');
         at++)
        name[length++] = (char)(*at == '-' ? '_' : tolower((unsigned char)*at));
    for (size_t i = 0; i < COUNT_OF(for_resume); i++) {
        if (strcmp(name, for_resume[i]) == 0)
            return "resume";
    }
    if (name[0] == 'i' && edit_distance(name, "if_resume") <= 2)
        return "if_resume:TEXT";
    return placeholders_nearest(name);
}

static void note_near_miss(const char *word, const char *at, size_t length, const char *meant,
                           struct strlist *notes)
{
    strlist_add(notes,
                NOTE_PREFIX "%.*s in '%.200s' is no placeholder, and stays as it is; did you mean "
                            "%%{%s}?",
                (int)length, at, word, meant);
}

static void check_names(const char *word, struct strlist *notes)
{
    for (const char *at = word; (at = next_opening(word, at)); at += 2) {
        const char *meant = placeholders_know(at) ? NULL : guess(at);
        size_t length = strcspn(at, "}");
        if (meant)
            note_near_miss(word, at, length + (at[length] == '}'), meant, notes);
    }
}

/* These mean something in other languages, so they count only where the real one is missed. */
static void check_brackets(const char *word, struct strlist *notes)
{
    static const char *const forms[] = {"${resume}", "%(resume)", "%[resume]",
                                        "%resume",   "$resume",   "{resume}"};

    for (size_t i = 0; i < COUNT_OF(forms) && !strstr(word, "%{"); i++) {
        const char *at = strcasestr(word, forms[i]);
        if (at) {
            note_near_miss(word, at, strlen(forms[i]), "resume", notes);
            return;
        }
    }
}

void placeholder_notes_list(const struct options *options, struct strlist *notes)
{
    bool is_only_offered =
        options->resume && options->command[0] && !any_word(options, passes_resume);
    struct strlist words = {0};

    list_words(options, &words);
    for (size_t i = 0; i < words.count; i++) {
        check_names(words.items[i], notes);
        if (is_only_offered)
            check_brackets(words.items[i], notes);
    }
    strlist_free(&words);
    if (is_only_offered)
        strlist_add(notes, NOTE_PREFIX
                    "the command has no placeholder for the checkpoint of --resume, so it is only "
                    "offered in RANKUP_RESUME. A program that does not read that starts from the "
                    "beginning, and may overwrite it; pass it as --flag=%%{resume} or "
                    "key=%%{resume}, or switch resuming on with %%{if_resume:TEXT}");
    else if (!options->resume && any_word(options, has_placeholder_of_resume))
        strlist_add(notes, NOTE_PREFIX "the command has a placeholder for a checkpoint, but "
                                       "without --resume GLOB none is looked for");
}
