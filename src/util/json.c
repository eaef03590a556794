#include "util/json.h"

#include <stdlib.h>
#include <string.h>

#include "util/memory.h"
#include "util/text.h"

json_t *object_in(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        (void)json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

json_t *string_of_any_bytes(const char *bytes)
{
    if (!bytes)
        return json_null();
    json_t *string = json_string(bytes);
    if (!string) {
        size_t size = 4 * strlen(bytes) + 16;
        char *printable = allocate(size, 1);
        copy_printable(printable, size, bytes);
        string = json_string(printable);
        free(printable);
    }
    return string;
}

json_t *hex_of_any_bytes(const char *bytes)
{
    if (!bytes)
        return json_null();
    char *hex = allocate(2 * strlen(bytes) + 1, 1);
    hex_encode(hex, bytes, strlen(bytes));
    json_t *string = json_string(hex);
    free(hex);
    return string;
}
