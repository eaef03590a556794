#include "lib/kvs_client.h"

#include <stdlib.h>
#include <string.h>

#include "net/port.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/number.h"
#include "util/text.h"

int kvs_client_open(struct kvs_client *kvs, const char *keeper, struct error *err)
{
    struct strlist words = {0};
    long port = 0;

    *kvs = (struct kvs_client){.channel = channel_on(-1)};
    strlist_add_split(&words, keeper, ' ');
    bool valid = words.count == 3 && strlen(words.items[2]) == SECRET_LENGTH &&
                 format_into(kvs->address, sizeof(kvs->address), "%s", words.items[0]) &&
                 parse_number(words.items[1], 1, UINT16_MAX, &port) &&
                 format_into(kvs->secret, sizeof(kvs->secret), "%s", words.items[2]);
    kvs->port = (int)port;
    int result = strlist_check(&words, err);
    strlist_free(&words);
    if (result == 0 && !valid)
        return fail(err, "RANKUP_KEEPER is not 'ADDRESS PORT SECRET'; leave it to rankup");
    return result;
}

void kvs_client_close(struct kvs_client *kvs)
{
    channel_close(&kvs->channel);
}

/* Gives what channel_await does. */
static int greet(struct kvs_client *kvs, int64_t deadline, struct error *err)
{
    kvs->channel = channel_on(port_connect(kvs->address, kvs->port, err));
    if (kvs->channel.fd < 0 || port_await_connected(kvs->channel.fd, deadline, err) < 0)
        return -1;
    return handshake(&kvs->channel, kvs->secret, ROLE_KVS, 0, deadline, err);
}

/* Takes the reference to request. */
static json_t *ask(struct kvs_client *kvs, json_t *request, int64_t deadline, struct error *err)
{
    json_t *answer = NULL;
    int got = kvs->channel.fd >= 0 ? 1 : greet(kvs, deadline, err);

    if (got > 0)
        got = channel_send(&kvs->channel, json_incref(request), deadline, err) < 0
                  ? -1
                  : channel_await(&kvs->channel, &answer, deadline, err);
    json_decref(request);
    const char *refusal = string_in(answer, "error");
    kvs->lost = got < 0 || refusal;
    if (refusal) {
        error_set(err, STATUS_FAILED,
                  "the job's keeper refuses: %s; make fewer NCCL ids and checks in one step, as by "
                  "ncclCommSplit, or use fewer ranks",
                  refusal);
        json_decref(answer);
        return NULL;
    }
    if (answer)
        return answer;
    kvs_client_close(kvs);
    error_set(err, err->status,
              "cannot use the job's keeper at %s port %d: %s; it ends with the last rank of the "
              "first node, so look for errors there",
              kvs->address, kvs->port, err->text);
    return NULL;
}

int kvs_client_put(struct kvs_client *kvs, const char *key, const json_t *value, int64_t deadline,
                   struct error *err)
{
    char *text = allocated(json_dumps(value, JSON_COMPACT), err);
    json_t *answer =
        text ? ask(kvs, json_pack("{ssss}", "put", key, "value", text), deadline, err) : NULL;
    int result = answer ? 0 : -1;

    json_decref(answer);
    free(text);
    return result;
}

json_t *kvs_client_get(struct kvs_client *kvs, const char *key, int64_t deadline, struct error *err)
{
    json_t *answer = ask(kvs, json_pack("{ss}", "get", key), deadline, err);
    json_t *value = NULL;
    const char *text;

    if (answer && message_unpack(answer, err, "{ss}", "value", &text) == 0 &&
        !(value = json_loads(text, 0, NULL)))
        error_set(err, STATUS_FAILED, "the board's %s is not JSON; use one rankup on all nodes",
                  key);
    json_decref(answer);
    return value;
}

long kvs_client_count(struct kvs_client *kvs, const char *key, int64_t deadline, struct error *err)
{
    json_t *answer = ask(kvs, json_pack("{ss}", "count", key), deadline, err);
    int count = -1;

    if (answer && message_unpack(answer, err, "{si}", "count", &count) < 0)
        count = -1;
    json_decref(answer);
    return count;
}
