#include "util/strlist.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"
#include "util/number.h"

void strlist_add(struct strlist *list, const char *format, ...)
{
    char **items = realloc(list->items, (list->count + 2) * sizeof(*items));
    va_list arguments;
    int length = -1;

    if (items) {
        list->items = items;
        va_start(arguments, format);
        length = vasprintf(&items[list->count], format, arguments);
        va_end(arguments);
        list->count += length >= 0;
        items[list->count] = NULL;
    }
    if (length < 0) {
        out_of_memory();
        list->failed = true;
    }
}

void strlist_add_all(struct strlist *list, char *const *strings)
{
    for (; strings && *strings; strings++)
        strlist_add(list, "%s", *strings);
}

void strlist_add_split(struct strlist *list, const char *string, char separator)
{
    while (string) {
        const char *end = strchrnul(string, separator);
        strlist_add(list, "%.*s", (int)(end - string), string);
        string = *end ? end + 1 : NULL;
    }
}

bool strlist_has(const struct strlist *list, const char *string)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], string) == 0)
            return true;
    }
    return false;
}

int strlist_check(const struct strlist *list, struct error *err)
{
    return list->failed ? fail_no_memory(err) : 0;
}

void strlist_free(struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strlist){0};
}

const char *env_get(const struct strlist *env, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < env->count; i++) {
        if (strncmp(env->items[i], name, length) == 0 && env->items[i][length] == '=')
            return env->items[i] + length + 1;
    }
    return NULL;
}

long env_number(const struct strlist *env, const char *name)
{
    long number;

    return parse_number(env_get(env, name), 0, LONG_MAX, &number) ? number : -1;
}

/* name need not end after its length. */
static void remove_variable(struct strlist *env, const char *name, size_t length)
{
    size_t kept = 0;

    for (size_t i = 0; i < env->count; i++) {
        char *entry = env->items[i];
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            free(entry);
        else
            env->items[kept++] = entry;
    }
    env->count = kept;
    if (env->items)
        env->items[kept] = NULL;
}

void env_set(struct strlist *env, const char *name, const char *value)
{
    remove_variable(env, name, strlen(name));
    if (value)
        strlist_add(env, "%s=%s", name, value);
}

void env_edit(struct strlist *env, const char *edit)
{
    size_t length = strcspn(edit, "=");

    remove_variable(env, edit, length);
    if (edit[length])
        strlist_add(env, "%s", edit);
}

const char *env_last_edit(const struct strlist *edits, const char *name)
{
    for (size_t i = edits->count; i-- > 0;) {
        const char *edit = edits->items[i];
        if (strcspn(edit, "=") == strlen(name) && strncmp(edit, name, strlen(name)) == 0)
            return edit;
    }
    return NULL;
}
