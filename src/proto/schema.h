/* Packs a struct into JSON and parses it back, both by one table of its fields. */
#ifndef RANKUP_PROTO_SCHEMA_H
#define RANKUP_PROTO_SCHEMA_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/routes.h"
#include "util/error.h"
#include "util/strlist.h"

/* Numbers must be there. The others may be absent, which stands for false, NULL or empty. */
enum field_type {
    FIELD_INT,
    FIELD_INT64,
    FIELD_BOOL,
    FIELD_TEXT,  /* for people: bytes that are not UTF-8 arrive as \xNN */
    FIELD_BYTES, /* a path or the like, which arrives as it is */
    FIELD_JSON,  /* a json_t *, which is passed through */
    FIELD_LIST,  /* a struct strlist of any bytes; whoever parses it frees it */
    FIELD_ROUTES,
    FIELD_STRUCT,
};

/* A table ends with {0}. */
struct field {
    const char *key;
    enum field_type type;
    size_t offset;
    int64_t min, max;           /* a text with a min of 1 must be there */
    const struct field *fields; /* a struct's */
};

/* One of the types of message that share a connection. A table of them ends with {0}. */
struct message_schema {
    const char *name;
    const struct field *fields;
};

/* Within 53 bits, so that sums and differences of what a peer has sent cannot overflow. */
#define FIELD_MAX ((int64_t)1 << 53)

/* clang-format off */
#define FIELD(type, member) \
    {#member, _Generic(((type *)0)->member, int: FIELD_INT, int64_t: FIELD_INT64, bool: FIELD_BOOL, \
                       const char *: FIELD_TEXT, json_t *: FIELD_JSON, \
                       struct strlist: FIELD_LIST, struct routes: FIELD_ROUTES), \
     offsetof(type, member), _Generic(((type *)0)->member, int: INT_MIN, default: -FIELD_MAX), \
     _Generic(((type *)0)->member, int: INT_MAX, default: FIELD_MAX), NULL}
/* For an int or an enum. */
#define FIELD_RANGE(type, member, min, max) {#member, FIELD_INT, offsetof(type, member), min, max, NULL}
#define FIELD_PATH(type, member) {#member, FIELD_BYTES, offsetof(type, member), 0, 0, NULL}
/* For a text that is never NULL. */
#define FIELD_NEEDED(type, member) {#member, FIELD_TEXT, offsetof(type, member), 1, 0, NULL}
#define FIELD_NESTED(type, member, fields) {#member, FIELD_STRUCT, offsetof(type, member), 0, 0, fields}
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})
#define NO_FIELDS ((const struct field[]){{0}})
/* clang-format on */

json_t *schema_pack(const struct field *fields, const void *value);
/* The strings of value are borrowed from object, which can be parsed only once. */
int schema_parse(const struct field *fields, json_t *object, void *value, struct error *err);
/* Adds the schema's name as "type". */
json_t *schema_pack_typed(const struct message_schema *schema, const void *value);
/* The position in the table of the schema that object names. */
int schema_type_of(const struct message_schema *table, const json_t *object, struct error *err);

#endif
