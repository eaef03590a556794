#include "keeper/kvs.h"

#include "util/json.h"

enum {
    KEY_MAX = 256,
    VALUE_MAX = 1 << 20,
    KVS_MAX = 256 << 20,
    ENTRY_OVERHEAD = 128,
    /* JSON may spend six bytes on one. */
    REQUEST_MAX = 6 * (KEY_MAX + VALUE_MAX) + 64,
};

#define FULL "the keeper holds 256 MiB of values at most"

json_t *kvs_refusal(const char *reason)
{
    return json_pack("{ss}", "error", reason);
}

static bool refuse(struct conn *conn, const char *reason)
{
    conn_send(conn, kvs_refusal(reason));
    return true;
}

/* A connection's note is the list of waiters that it is in, and its number is its place there. */
static void wake_waiters(struct kvs *kvs, const char *key, json_t *value)
{
    const json_t *waiters = json_object_get(kvs->waiters, key);

    for (size_t i = 0; i < json_array_size(waiters); i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct conn *conn = (void *)(intptr_t)json_integer_value(json_array_get(waiters, i));
        if (!conn)
            continue;
        json_decref(conn->note);
        conn->note = NULL;
        conn_send(conn, json_pack("{sO}", "value", value));
    }
    (void)json_object_del(kvs->waiters, key);
}

static void lose(void *context, struct conn *conn, const char *why)
{
    (void)context, (void)why;
    if (conn->note)
        (void)json_array_set_new(conn->note, (size_t)conn->number, json_null());
}

static bool put(struct kvs *kvs, struct conn *conn, const json_t *key, json_t *value)
{
    const json_t *old = json_object_get(kvs->values, json_string_value(key));
    size_t bytes = kvs->bytes + json_string_length(value) - json_string_length(old) +
                   (old ? 0 : json_string_length(key) + ENTRY_OVERHEAD);

    if (json_string_length(value) > VALUE_MAX)
        return refuse(conn, "a value may have 1 MiB at most");
    if (bytes > KVS_MAX)
        return refuse(conn, FULL);
    if (!json_is_string(value) || json_object_set(kvs->values, json_string_value(key), value) < 0)
        return false;
    kvs->bytes = bytes;
    wake_waiters(kvs, json_string_value(key), value);
    conn_send(conn, json_pack("{sb}", "done", true));
    return true;
}

static bool get(struct kvs *kvs, struct conn *conn, const json_t *key)
{
    const char *name = json_string_value(key);
    json_t *value = json_object_get(kvs->values, name);

    if (value) {
        conn_send(conn, json_pack("{sO}", "value", value));
        return true;
    }
    if (!json_object_get(kvs->waiters, name))
        (void)json_object_set_new(kvs->waiters, name, json_array());
    conn->note = json_incref(json_object_get(kvs->waiters, name));
    conn->number = (int)json_array_size(conn->note);
    return json_array_append_new(conn->note, json_integer((intptr_t)conn)) == 0;
}

static bool count(struct kvs *kvs, struct conn *conn, const json_t *key)
{
    json_int_t before = number_in(kvs->counts, json_string_value(key));
    size_t bytes = kvs->bytes + (before ? 0 : json_string_length(key) + ENTRY_OVERHEAD);

    if (bytes > KVS_MAX)
        return refuse(conn, FULL);
    if (json_object_set_new(kvs->counts, json_string_value(key), json_integer(before + 1)) < 0)
        return false;
    kvs->bytes = bytes;
    conn_send(conn, json_pack("{sI}", "count", before));
    return true;
}

static bool handle_message(void *context, struct conn *conn, json_t *message)
{
    json_t *to_put = json_object_get(message, "put"), *to_get = json_object_get(message, "get");
    json_t *key = to_put ? to_put : to_get ? to_get : json_object_get(message, "count");

    if (!json_is_string(key) || conn->note)
        return false;
    if (json_string_length(key) > KEY_MAX)
        return refuse(conn, "a key may have 256 bytes at most");
    if (to_put)
        return put(context, conn, key, json_object_get(message, "value"));
    return to_get ? get(context, conn, key) : count(context, conn, key);
}

void kvs_open(struct kvs *kvs)
{
    *kvs = (struct kvs){
        .conns = {.handle = handle_message, .lose = lose, .context = kvs, .has_backpressure = true},
        .values = json_object(),
        .counts = json_object(),
        .waiters = json_object()};
}

void kvs_admit(struct kvs *kvs, struct conn *conn)
{
    conn->channel.limit = REQUEST_MAX;
    conns_adopt(&kvs->conns, conn);
}

void kvs_close(struct kvs *kvs)
{
    conns_close(&kvs->conns);
    json_decref(kvs->values);
    json_decref(kvs->counts);
    json_decref(kvs->waiters);
}
