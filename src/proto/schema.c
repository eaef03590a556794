#include "proto/schema.h"

#include <stdlib.h>

#include "util/json.h"
#include "util/text.h"

/* NULL for a field that is left out. */
static json_t *pack_field(enum field_type type, const void *member)
{
    const char *string =
        type == FIELD_TEXT || type == FIELD_BYTES ? *(const char *const *)member : NULL;

    switch (type) {
    case FIELD_INT:
        return json_integer(*(const int *)member);
    case FIELD_INT64:
        return json_integer(*(const int64_t *)member);
    case FIELD_BOOL:
        return *(const bool *)member ? json_true() : NULL;
    case FIELD_TEXT:
        return string ? string_of_any_bytes(string) : NULL;
    case FIELD_BYTES:
        return string ? hex_of_any_bytes(string) : NULL;
    default:
        return json_incref(*(json_t *const *)member);
    }
}

json_t *schema_pack(const struct field *fields, const void *value)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field->key; field++) {
        json_t *packed = pack_field(field->type, (const char *)value + field->offset);
        if (packed)
            (void)json_object_set_new_nocheck(object, field->key, packed);
    }
    return object;
}

/* Decodes it in place, so that the JSON goes on owning the string. */
static bool decode_bytes(json_t *hex)
{
    struct error not_hex;
    char *bytes = hex_decode_string(json_string_value(hex), &not_hex);
    bool decoded = bytes && json_string_set_nocheck(hex, bytes) == 0;

    free(bytes);
    return decoded;
}

static bool parse_field(const struct field *field, json_t *json, void *member)
{
    json_int_t number = json_integer_value(json);
    bool in_range = json_is_integer(json) && number >= field->min && number <= field->max;

    switch (field->type) {
    case FIELD_INT:
        *(int *)member = (int)number;
        return in_range;
    case FIELD_INT64:
        *(int64_t *)member = number;
        return in_range;
    case FIELD_BOOL:
        *(bool *)member = json_is_true(json);
        return !json || json_is_boolean(json);
    case FIELD_TEXT:
    case FIELD_BYTES:
        if (json && (!json_is_string(json) || (field->type == FIELD_BYTES && !decode_bytes(json))))
            return false;
        *(const char **)member = json_string_value(json);
        return true;
    default:
        *(json_t **)member = json;
        return true;
    }
}

int schema_parse(const struct field *fields, json_t *object, void *value, struct error *err)
{
    for (const struct field *field = fields; field->key; field++) {
        if (!parse_field(field, json_object_get(object, field->key), (char *)value + field->offset))
            return fail(err, "a message has no valid %s; use one rankup on all nodes", field->key);
    }
    return 0;
}
