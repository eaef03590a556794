#include "proto/schema.h"

#include <stdlib.h>
#include <string.h>

#include "util/json.h"
#include "util/text.h"

static json_t *pack_list(const struct strlist *list)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list->count; i++)
        (void)json_array_append_new(array, hex_of_any_bytes(list->items[i]));
    return array;
}

/* NOLINTBEGIN(misc-no-recursion): only as deep as the tables are nested */
/* NULL for a field that is left out. */
static json_t *pack_field(const struct field *field, const void *member)
{
    enum field_type type = field->type;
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
    case FIELD_LIST:
        return pack_list(member);
    case FIELD_ROUTES:
        return ((const struct routes *)member)->count ? routes_pack(member) : NULL;
    case FIELD_STRUCT:
        return schema_pack(field->fields, member);
    default:
        return json_incref(*(json_t *const *)member);
    }
}

json_t *schema_pack(const struct field *fields, const void *value)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field->key; field++) {
        json_t *packed = pack_field(field, (const char *)value + field->offset);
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

static bool parse_list(json_t *array, struct strlist *list)
{
    *list = (struct strlist){0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = json_array_get(array, i);
        if (!json_is_string(item) || !decode_bytes(item))
            return false;
        strlist_add(list, "%s", json_string_value(item));
    }
    return true;
}

static bool parse_field(const struct field *field, json_t *json, void *member, struct error *err)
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
        return json || field->min < 1;
    case FIELD_LIST:
        return parse_list(json, member);
    case FIELD_ROUTES:
        return routes_parse(json, member);
    case FIELD_STRUCT:
        return schema_parse(field->fields, json, member, err) == 0;
    default:
        *(json_t **)member = json;
        return true;
    }
}

int schema_parse(const struct field *fields, json_t *object, void *value, struct error *err)
{
    for (const struct field *field = fields; field->key; field++) {
        if (!parse_field(field, json_object_get(object, field->key), (char *)value + field->offset,
                         err))
            return fail(err, "a message has no valid %s; use one rankup on all nodes", field->key);
    }
    return 0;
}
/* NOLINTEND(misc-no-recursion) */

json_t *schema_pack_typed(const struct message_schema *schema, const void *value)
{
    json_t *object = schema_pack(schema->fields, value);

    (void)json_object_set_new_nocheck(object, "type", json_string_nocheck(schema->name));
    return object;
}

int schema_type_of(const struct message_schema *table, const json_t *object, struct error *err)
{
    const char *name = string_in(object, "type");

    for (int type = 0; name && table[type].name; type++) {
        if (strcmp(name, table[type].name) == 0)
            return type;
    }
    return fail(err, "a message is of no known type; use one rankup on all nodes");
}
