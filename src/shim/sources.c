#include "shim/sources.h"

#include <errno.h>
#include <string.h>

#include "util/file.h"

enum { CONF_MAX = 1 << 20 };

/* The length of the white space at text. Pasted lines often bring no-break spaces. */
static size_t space_at(const char *text)
{
    if (starts_with(text, "\xc2\xa0"))
        return 2;
    return text[0] && strchr(" \t\r\n\f\v", text[0]);
}

static const char *skip_space(const char *text)
{
    while (space_at(text))
        text += space_at(text);
    return text;
}

/* Adds the word at *text, less its quotes, and steps past it. */
static int take_word(const char **text, struct text *word, struct error *err)
{
    const char *at = *text;
    char quote = '\0';

    text_add_bytes(word, "", 0);
    for (; *at && (quote || !space_at(at)); at++) {
        if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? '\0' : *at);
        else
            text_add_bytes(word, at, 1);
    }
    *text = at;
    if (quote)
        return fail(err, "a %c is never closed", quote);
    return word->failed ? fail_no_memory(err) : 0;
}

static int parse_only_options(struct options *options, const struct strlist *words,
                              struct error *err)
{
    if (strlist_check(words, err) < 0)
        return -1;
    int used = words->count ? options_parse(options, words->items, err) : 0;
    if (used >= 0 && (size_t)used < words->count)
        return fail(err, "'%s' is not an option; the command belongs on the command line",
                    words->items[used]);
    return used < 0 ? -1 : 0;
}

/* Adds the rest of a line, up to any comment. The spaces between its words are kept. */
static int take_value(const char *rest, struct text *value, struct error *err)
{
    for (const char *gap = rest; *rest && *rest != '#'; rest = skip_space(gap = rest)) {
        if (rest > gap && starts_with(rest, "--"))
            return fail(err, "more than one option; put each on a line of its own");
        text_add_bytes(value, gap, (size_t)(rest - gap));
        if (take_word(&rest, value, err) < 0)
            return -1;
    }
    return 0;
}

/* Turns "--bind near", "--bind = near" and "bind near" into "--bind=near". */
static int read_line(struct options *options, const char *line, struct error *err)
{
    struct strlist words = {0};
    struct text word = {0};
    const char *name = skip_space(line);
    const char *rest = name;

    if (!*name || *name == '#')
        return 0;
    while (*rest && *rest != '=' && !space_at(rest))
        rest++;
    text_add(&word, "%s%.*s", *name == '-' ? "" : "--", (int)(rest - name), name);
    rest = skip_space(rest);
    bool has_value = *rest && *rest != '#';
    int result = 0;
    if (starts_with(rest, "--"))
        result = fail(err, "more than one option; put each on a line of its own");
    if (result == 0 && has_value) {
        text_add(&word, "=");
        result = take_value(skip_space(rest + (*rest == '=')), &word, err);
    }
    strlist_add(&words, "%s", text_view(&word));
    words.failed |= word.failed;
    if (result == 0)
        result = parse_only_options(options, &words, err);
    strlist_free(&words);
    text_free(&word);
    return result;
}

int sources_read_conf(struct options *options, const char *name, const char *contents, size_t size,
                      struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";

    if (strlen(contents) != size)
        return fail(err, "%s is not plain text (UTF-16, perhaps); save it as UTF-8", name);
    for (int number = 1; *contents; number++) {
        struct text line = {0};
        /* On any line, since files get concatenated. */
        if (starts_with(contents, byte_order_mark))
            contents += strlen(byte_order_mark);
        size_t length = strcspn(contents, "\r\n");
        text_add_bytes(&line, contents, length);
        int result = line.failed ? fail_no_memory(err) : read_line(options, line.data, err);
        text_free(&line);
        if (result < 0)
            return fail(err, "%s, line %d: %s", name, number, err->text);
        contents += length;
        contents += starts_with(contents, "\r\n") ? 2 : *contents != '\0';
    }
    return 0;
}

int sources_split(const char *value, struct strlist *words, struct error *err)
{
    int result = 0;

    while (result == 0 && *(value = skip_space(value))) {
        struct text word = {0};
        result = take_word(&value, &word, err);
        strlist_add(words, "%s", text_view(&word));
        text_free(&word);
    }
    return result;
}

int sources_read_words(struct options *options, const char *name, const char *value,
                       struct error *err)
{
    struct strlist words = {0};
    int result = sources_split(value, &words, err);

    if (result == 0)
        result = parse_only_options(options, &words, err);
    strlist_free(&words);
    return result < 0 ? fail(err, "%s: %s", name, err->text) : 0;
}

int sources_read_variable(struct options *options, const char *value, struct error *err)
{
    return sources_read_words(options, "RANKUP_OPTIONS", value, err);
}

int sources_read_file(struct options *options, const char *path, struct error *err)
{
    struct text contents = {0};
    struct error unread;
    int result = 0;

    if (file_read(path, CONF_MAX, &contents, &unread) == 0)
        result = sources_read_conf(options, path, text_view(&contents), contents.length, err);
    else if (errno != ENOENT && errno != ENOTDIR)
        result = fail(err, "%s; make it a readable file of options, or remove it", unread.text);
    text_free(&contents);
    return result;
}

int sources_read_all(struct options *options, const char *conf_path, const struct strlist *env,
                     char *const *arguments, struct error *err)
{
    const char *variable = env_get(env, "RANKUP_OPTIONS");
    struct error later_failure;
    int result = sources_read_file(options, conf_path, err);

    if (result == 0 && variable)
        result = sources_read_variable(options, variable, err);
    int used = options_parse(options, arguments, result == 0 ? err : &later_failure);
    if (used < 0 || result < 0)
        return -1;
    options->command = arguments + used;
    return options_check(options, err);
}
