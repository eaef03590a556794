#include "engine/nccl_conf.h"

#include <string.h>

#include "util/file.h"
#include "util/log.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { FILE_MAX = 1 << 20, NCCL_VALUE_MAX = 1023 };

/* NCCL splits a line at its first =, and strips nothing but the line's end. */
static const char *find_mistake(const char *line, bool crlf)
{
    const char *equals = strchr(line, '=');
    const char *text = line + strspn(line, "\xef\xbb\xbf \t");

    if (!equals || *text == '#' || !strcasestr(line, "NCCL_"))
        return NULL;
    if (starts_with(line, "\xef\xbb\xbf"))
        return "NCCL ignores a line that starts with a byte-order mark; save the file without one";
    if (line + strspn(line, NAME_LETTERS) != equals)
        return "NCCL ignores this line; write NAME=VALUE, in capitals, with no space or export";
    if (strchr(equals, '\r'))
        return "NCCL does not end a line at a lone carriage return; save the file with LF";
    if (strpbrk(equals, "\"'") || strspn(equals + 1, " \t") || strstr(equals, " #") ||
        strstr(equals, "\t#") || ends_with(line, " ") || ends_with(line, "\t"))
        return "NCCL takes quotes, spaces and comments as part of the value; remove them";
    return crlf ? "NCCL before 2.30 takes the CR of CRLF as part of the value; run dos2unix" : NULL;
}

static void take_line(char *line, struct strlist *settings)
{
    char *equals = strchr(line, '=');

    if (!equals || !starts_with(line, "NCCL_"))
        return;
    *equals = '\0';
    if (!env_get(settings, line))
        strlist_add(settings, "%s=%.*s", line, NCCL_VALUE_MAX, equals + 1);
}

void nccl_conf_parse(const char *path, const struct text *contents, struct strlist *settings,
                     struct strlist *notes)
{
    struct strlist lines = {0};
    const char *mistake = NULL;

    if (strlen(text_view(contents)) < contents->length)
        strlist_add(notes, NOTE_PREFIX "%s is not plain text (UTF-16, perhaps); save it as UTF-8",
                    path);
    strlist_add_split(&lines, text_view(contents), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        bool crlf = ends_with(line, "\r");
        line[strlen(line) - crlf] = '\0';
        if (!mistake && (mistake = find_mistake(line, crlf)))
            strlist_add(notes, NOTE_PREFIX "%s, line %zu: %s", path, i + 1, mistake);
        take_line(line, settings);
    }
    strlist_free(&lines);
}

/* NCCL passes over a file that it cannot open. */
static void read_file(const char *path, bool is_named, struct strlist *settings,
                      struct strlist *notes)
{
    struct text contents = {0};
    struct error unread;

    if (file_read(path, FILE_MAX, &contents, &unread) == 0)
        nccl_conf_parse(path, &contents, settings, notes);
    else if (is_named)
        strlist_add(notes, NOTE_PREFIX "NCCL_CONF_FILE: %s; correct it or unset it", unread.text);
    text_free(&contents);
}

void nccl_conf_read(const struct strlist *env, struct strlist *settings, struct strlist *notes)
{
    const char *named = env_get(env, "NCCL_CONF_FILE"), *home = env_get(env, "HOME");
    struct text own = {0};

    for (size_t i = 0; i < env->count; i++) {
        if (starts_with(env->items[i], "NCCL_"))
            strlist_add(settings, "%s", env->items[i]);
    }
    if (named && named[0]) {
        read_file(named, true, settings, notes);
    } else if (home) {
        text_add(&own, "%s/.nccl.conf", home);
        read_file(text_view(&own), false, settings, notes);
    }
    read_file("/etc/nccl.conf", false, settings, notes);
    text_free(&own);
}
