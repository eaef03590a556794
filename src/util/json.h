/* Short ways with jansson. All of them take NULL for a value. */
#ifndef RANKUP_UTIL_JSON_H
#define RANKUP_UTIL_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#include "util/error.h"

/* Where the key is absent or of another type, these give 0, false and NULL. */
static inline json_int_t number_in(const json_t *object, const char *key)
{
    /* Cut to 53 bits, so that sums and differences of what a peer has sent cannot overflow. */
    const json_int_t most = (json_int_t)1 << 53;
    json_int_t number = json_integer_value(json_object_get(object, key));

    return number > most ? most : number < -most ? -most : number;
}

static inline int int_in(const json_t *object, const char *key)
{
    return (int)number_in(object, key);
}

static inline bool flag_in(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline const char *string_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* False also where wanted is NULL. */
static inline bool is_string_in(const json_t *object, const char *key, const char *wanted)
{
    const char *string = string_in(object, key);

    return string && wanted && strcmp(string, wanted) == 0;
}

/* The object under key, which is added if it is absent. */
json_t *object_in(json_t *object, const char *key);
/* For readers: JSON holds only UTF-8, so other bytes are shown as \xNN. NULL gives null. */
json_t *string_of_any_bytes(const char *bytes);
/* For peers: any bytes, as hex. NULL gives null. */
json_t *hex_of_any_bytes(const char *bytes);

#endif
