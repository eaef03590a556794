#include "options/sources.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"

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

/* Whether the backslash at at quotes the next byte. Before an ordinary one it stays, as in \d+. */
static bool is_escape(const char *at, char quote)
{
    if (quote == '\'' || !at[1])
        return false;
    if (!quote)
        return strchr("\"'$`#;&|<>()!", at[1]) || space_at(at + 1);
    /* The last " of all can only be meant to close, as in "C:\dir\". */
    return at[1] == '"' ? strchr(at + 2, '"') || (at[2] && !space_at(at + 2))
                        : strchr("\\$`\n", at[1]) != NULL;
}

/* Whether word, which may start with --env=, ends where a shell would expand a ~ in NAME=VALUE. */
static bool is_within_variable(const char *word)
{
    if (strncasecmp(word, "--env=", strlen("--env=")) == 0)
        word += strlen("--env=");
    return word[0] != '-' && strchr(word, '=') && (ends_with(word, "=") || ends_with(word, ":"));
}

/* What at starts, if it is kept although its author may expect otherwise. Or NULL. */
static const char *find_surprise(const char *at, char quote, const struct text *word)
{
    if (quote != '\'' && (*at == '`' || (*at == '$' && (isalpha((unsigned char)at[1]) ||
                                                        (at[1] && strchr("_{(", at[1]))))))
        return "variables and commands are not expanded";
    if (quote)
        return quote == '"' && starts_with(at, "\\\"")
                   ? "a backslash stays before the closing quote"
                   : NULL;
    if (*at == '\\')
        return "a backslash stays";
    if (*at == '~' && is_within_variable(text_view(word)))
        return "~ is not expanded in --env";
    return starts_with(at, "\xe2\x80") && at[2] && strchr("\x98\x99\x9c\x9d", at[2])
               ? "curly quotes do not quote"
               : NULL;
}

/* Adds the word at *text, less its quotes, and steps past it. It may set *surprise. */
static int take_word(const char **text, struct text *word, const char **surprise, struct error *err)
{
    const char *at = *text;
    char quote = '\0';

    text_add_bytes(word, "", 0);
    for (; *at && (quote || !space_at(at)); at++) {
        if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = (char)(quote ? '\0' : *at);
        } else if (*at == '\\' && is_escape(at, quote)) {
            at++;
            text_add_bytes(word, at, *at != '\n');
        } else {
            *surprise = *surprise ? *surprise : find_surprise(at, quote, word);
            /* The second of two backslashes quotes nothing. */
            size_t length = !quote && starts_with(at, "\\\\") ? 2 : 1;
            text_add_bytes(word, at, length);
            at += length - 1;
        }
    }
    *text = at;
    if (quote)
        return fail(err, "a %c is never closed", quote);
    return word->failed ? fail_no_memory(err) : 0;
}

static void note_surprise(struct options *options, const char *source, const char *surprise)
{
    if (surprise)
        strlist_add(&options->notes,
                    NOTE_PREFIX
                    "%s: %s; write the value out, or put it in ' ' if it is meant as it stands",
                    source, surprise);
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
static int take_value(const char *rest, struct text *value, const char **surprise,
                      struct error *err)
{
    for (const char *gap = rest; *rest && *rest != '#'; rest = skip_space(gap = rest)) {
        if (rest > gap && starts_with(rest, "--"))
            return fail(err, "more than one option; put each on a line of its own");
        text_add_bytes(value, gap, (size_t)(rest - gap));
        if (take_word(&rest, value, surprise, err) < 0)
            return -1;
    }
    return 0;
}

/* Turns "--bind near", "--bind = near" and "bind near" into "--bind=near". */
static int read_line(struct options *options, const char *line, const char **surprise,
                     struct error *err)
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
        result = take_value(skip_space(rest + (*rest == '=')), &word, surprise, err);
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
        const char *surprise = NULL;
        char place[ERROR_TEXT_MAX];
        /* On any line, since files get concatenated. */
        if (starts_with(contents, byte_order_mark))
            contents += strlen(byte_order_mark);
        size_t length = strcspn(contents, "\r\n");
        text_add_bytes(&line, contents, length);
        int result =
            line.failed ? fail_no_memory(err) : read_line(options, line.data, &surprise, err);
        text_free(&line);
        if (result < 0 || surprise)
            (void)format_into(place, sizeof(place), "%s, line %d", name, number);
        if (result < 0)
            return fail(err, "%s: %s", place, err->text);
        note_surprise(options, place, surprise);
        contents += length;
        contents += starts_with(contents, "\r\n") ? 2 : *contents != '\0';
    }
    return 0;
}

static int split(const char *value, struct strlist *words, const char **surprise, struct error *err)
{
    int result = 0;

    while (result == 0 && *(value = skip_space(value))) {
        struct text word = {0};
        if (starts_with(value, "\\\n") || starts_with(value, "\\\r\n")) {
            value++;
            continue;
        }
        result = take_word(&value, &word, surprise, err);
        strlist_add(words, "%s", text_view(&word));
        text_free(&word);
    }
    return result;
}

int sources_split(const char *value, struct strlist *words, struct error *err)
{
    const char *surprise = NULL;

    return split(value, words, &surprise, err);
}

int sources_read_words(struct options *options, const char *name, const char *value,
                       struct error *err)
{
    struct strlist words = {0};
    const char *surprise = NULL;
    int result = split(value, &words, &surprise, err);

    note_surprise(options, name, surprise);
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

/* A shell leaves the ~ of --report=~/r.json alone, and none sees that of rankup.conf. */
static int expand_home(const char *option, char **path, const struct strlist *env,
                       struct error *err)
{
    if (!*path || **path != '~')
        return 0;
    int length = (int)strcspn(*path, "/");
    const char *home = length == 1 ? env_get(env, "HOME") : NULL;
    struct text whole = {0};
    char user[256];

    if ((!home || !home[0]) && format_into(user, sizeof(user), "%.*s", length - 1, *path + 1)) {
        const struct passwd *entry = user[0] ? getpwnam(user) : getpwuid(getuid());
        home = entry ? entry->pw_dir : NULL;
    }
    if (!home)
        return fail(err, "--%s %s: no home directory is known for %.*s; write the path out", option,
                    *path, length, *path);
    text_add(&whole, "%s%s", home, *path + length);
    free(*path);
    return (*path = text_take(&whole)) ? 0 : fail_no_memory(err);
}

static int expand_homes(struct options *options, const struct strlist *env, struct error *err)
{
    bool expanded = expand_home("report", &options->watch.report, env, err) == 0 &&
                    expand_home("log-dir", &options->watch.log_dir, env, err) == 0 &&
                    expand_home("topology", &options->place.topology, env, err) == 0 &&
                    expand_home("nccl", &options->nccl, env, err) == 0 &&
                    expand_home("resume", &options->resume, env, err) == 0;

    return expanded ? 0 : -1;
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
    return expand_homes(options, env, err) < 0 ? -1 : options_check(options, err);
}
