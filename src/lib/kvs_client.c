#include "lib/kvs_client.h"

#include <stdlib.h>
#include <string.h>

#include "net/port.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/number.h"
#include "util/text.h"

enum { SECRET_HALF = KVS_SECRET_DIGITS / 2 };

int kvs_client_open(struct kvs_client *kvs, const char *keeper, struct error *err)
{
    struct strlist words = {0};
    long port = 0;

    *kvs = (struct kvs_client){.channel = channel_on(-1)};
    strlist_add_split(&words, keeper, ' ');
    bool valid = words.count == 3 && strlen(words.items[2]) == KVS_SECRET_DIGITS &&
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

/* Takes the reference to request. */
static json_t *send_and_await(struct kvs_client *kvs, json_t *request, int64_t deadline,
                              struct error *err)
{
    json_t *answer = NULL;

    if (channel_send(&kvs->channel, request, deadline, err) < 0)
        return NULL;
    while (channel_read(&kvs->channel, &answer, err) == 0) {
        int ready = poll_one(kvs->channel.fd, POLLIN, deadline, err);
        if (ready == 0) {
            kvs->lost = false;
            error_set(err, STATUS_DEADLINE, "no answer");
        }
        if (ready <= 0)
            return NULL;
    }
    return answer;
}

static int greet(struct kvs_client *kvs, int64_t deadline, struct error *err)
{
    kvs->channel = channel_on(port_connect(kvs->address, kvs->port, err));
    if (kvs->channel.fd < 0 || port_await_connected(kvs->channel.fd, deadline, err) < 0)
        return -1;
    json_t *hello = json_pack("{ss#ss}", "secret", kvs->secret, SECRET_HALF, "role", "board");
    json_t *answer = send_and_await(kvs, hello, deadline, err);
    if (!answer)
        return -1;
    const char *proof = string_in(answer, "secret");
    bool proven = proof && strcmp(proof, kvs->secret + SECRET_HALF) == 0;
    json_decref(answer);
    return proven ? 0 : fail(err, "another program answers there");
}

/* Takes the reference to request. */
static json_t *ask(struct kvs_client *kvs, json_t *request, int64_t deadline, struct error *err)
{
    json_t *answer = NULL;

    kvs->lost = true;
    if (kvs->channel.fd >= 0 || greet(kvs, deadline, err) == 0)
        answer = send_and_await(kvs, json_incref(request), deadline, err);
    json_decref(request);
    const char *refusal = string_in(answer, "error");
    if (refusal) {
        error_set(err, STATUS_FAILED,
                  "the job's keeper refuses: %s; make fewer NCCL ids and checks in one step, as by "
                  "ncclCommSplit, or use fewer ranks",
                  refusal);
        json_decref(answer);
        return NULL;
    }
    if (answer) {
        kvs->lost = false;
        return answer;
    }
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
