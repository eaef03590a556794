#include "proto/failover.h"

#include <string.h>

#include "net/port.h"
#include "util/clock.h"
#include "util/number.h"
#include "util/text.h"

enum { CONTACT_WORDS = 6, CONNECT_TIMEOUT = 10 * SECOND, RECEIPT_TIMEOUT = MINUTE };

#define OF(member) FIELD(struct failover_message, member)
#define PATH FIELD_PATH(struct failover_message, path)
#define HOST FIELD_NEEDED(struct failover_message, host)

static const struct message_schema schemas[FAILOVER_TYPES + 1] = {
    [FAILOVER_HELLO] = {"hello",
                        FIELDS(HOST, OF(link_timeout), OF(stop_timeout), OF(requeue_signals))},
    [FAILOVER_PING] = {"ping", NO_FIELDS},
    [FAILOVER_REPORT] = {"report", FIELDS(PATH, OF(report), OF(is_early))},
    [FAILOVER_SUSPECT] = {"suspect", FIELDS(OF(number), OF(text))},
    [FAILOVER_SIGNAL] = {"signal", FIELDS(OF(number))},
    [FAILOVER_PONG] = {"pong", NO_FIELDS},
    [FAILOVER_RECEIPT] = {"receipt", FIELDS(OF(text))},
    [FAILOVER_LOST] = {"lost", FIELDS(HOST)},
    [FAILOVER_DISMISS] = {"dismiss", NO_FIELDS},
    [FAILOVER_BRIEFING] = {"briefing", FIELDS(OF(link_timeout), PATH, OF(text))},
};

bool failover_read_contact(const struct strlist *env, struct failover_contact *contact)
{
    const char *address = env_get(env, "SLURM_LAUNCH_NODE_IPADDR");
    struct strlist words = {0};
    long port = 0, number = 0, attempt = 0, seed = 0;

    *contact = (struct failover_contact){0};
    strlist_add_split(&words, env_get(env, FAILOVER_VARIABLE), ' ');
    bool is_whole =
        address && format_into(contact->address, sizeof(contact->address), "%s", address) &&
        words.count == CONTACT_WORDS && parse_number(words.items[0], 1, UINT16_MAX, &port) &&
        strlen(words.items[1]) == SECRET_LENGTH &&
        format_into(contact->secret, sizeof(contact->secret), "%s", words.items[1]) &&
        parse_number(words.items[2], 0, INT_MAX, &number) &&
        parse_number(words.items[3], 0, INT_MAX / 2, &attempt) &&
        parse_number(words.items[4], 0, UINT32_MAX, &seed) &&
        format_into(contact->run_id, sizeof(contact->run_id), "%s", words.items[5]);
    strlist_free(&words);
    contact->port = (int)port;
    contact->number = (int)number;
    contact->first_attempt = (int)attempt;
    contact->seed = seed;
    return is_whole;
}

void failover_write_contact(const struct failover_contact *contact, struct strlist *env)
{
    struct text value = {0};

    text_add(&value, "%d %s %d %d %lld %s", contact->port, contact->secret, contact->number,
             contact->first_attempt, (long long)contact->seed, contact->run_id);
    env_set(env, FAILOVER_VARIABLE, value.data);
    text_free(&value);
}

json_t *failover_pack(struct failover_message message)
{
    return schema_pack_typed(&schemas[message.type], &message);
}

int failover_parse(json_t *json, struct failover_message *message, struct error *err)
{
    int type = schema_type_of(schemas, json, err);

    if (type < 0)
        return -1;
    *message = (struct failover_message){.type = (enum failover_type)type};
    return schema_parse(schemas[type].fields, json, message, err);
}

int failover_connect(const struct failover_contact *contact, const char *role, int64_t deadline,
                     struct channel *channel, struct error *err)
{
    *channel = channel_on(port_connect(contact->address, contact->port, err));
    if (channel->fd >= 0 &&
        handshake(channel, contact->secret, role, contact->number, deadline, err) > 0)
        return 0;
    channel_close(channel);
    return fail_with(err, STATUS_DEADLINE,
                     "cannot reach rankup-failover at %s port %d: %s; check for a firewall before "
                     "the batch script's node",
                     contact->address, contact->port, err->text);
}

int failover_tell(const struct failover_contact *contact, struct failover_message message,
                  struct error *err)
{
    int64_t deadline = clock_now() + RECEIPT_TIMEOUT;
    struct failover_message receipt;
    struct channel channel;
    json_t *answer = NULL;
    int result = -1;

    if (failover_connect(contact, ROLE_STEP, clock_now() + CONNECT_TIMEOUT, &channel, err) < 0)
        return -1;
    if (channel_send(&channel, failover_pack(message), deadline, err) < 0 ||
        channel_await(&channel, &answer, deadline, err) <= 0 ||
        failover_parse(answer, &receipt, err) < 0)
        error_set(err, STATUS_DEADLINE, "rankup-failover does not take the report: %s", err->text);
    else
        result = receipt.text ? fail(err, "%s", receipt.text) : 0;
    json_decref(answer);
    channel_close(&channel);
    return result;
}
