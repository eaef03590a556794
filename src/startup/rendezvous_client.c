#include "startup/rendezvous_client.h"

enum { ANSWER_TIMEOUT = SECOND };

static int lost_head(const struct peers *peers, struct error *err)
{
    deadline_take_turn(peers->layout.own_node);
    return fail_with(err, STATUS_DEADLINE, "lost %s: %s; look for errors from that node above",
                     peers->head_name, err->text);
}

/* Gives 1 with a message, 0 at until, or -1. */
static int receive(struct peers *peers, int64_t until, struct rendezvous_message *message,
                   struct error *err)
{
    int got;

    json_decref(peers->head_message);
    while ((got = channel_read(&peers->head, &peers->head_message, err)) == 0) {
        int ready = node_group_wait(&peers->group, peers->head.fd, until, err);
        if (ready <= 0)
            return ready;
    }
    return got > 0 && rendezvous_parse(peers->head_message, message, err) == 0
               ? 1
               : lost_head(peers, err);
}

static int send_message(struct peers *peers, const struct rendezvous_message *message,
                        struct error *err)
{
    int64_t give_up = deadline_begin(peers->group.deadline, SLACK_NODE);

    return channel_send(&peers->head, rendezvous_pack(message), give_up, err) < 0
               ? lost_head(peers, err)
               : 0;
}

/* For any message but the end of a round. Gives -1 if the wait is over. */
static int name_absent(struct peers *peers, const struct rendezvous_message *message, bool expired,
                       struct error *err)
{
    bool lost = message->type == RENDEZVOUS_LOST;
    const json_t *absent = lost || message->type == RENDEZVOUS_MISSING ? message->nodes : NULL;
    struct text nodes = {0};
    int result = 0;

    text_add(&nodes, "node%s ", plural((long)json_array_size(absent)));
    layout_describe(&peers->layout, absent, &nodes);
    if (lost) {
        /* A rank that is left on that node can say more. */
        sleep_until(clock_now() + 2L * TURN_LENGTH);
        result = fail_with(err, STATUS_DEADLINE,
                           "%s was lost during start-up; look for errors from there above",
                           text_view(&nodes));
    } else if (expired) {
        result =
            deadline_give_up(peers->group.deadline, text_view(&nodes),
                             "look for errors from there above. If the tasks are only slow, raise "
                             "--start-timeout; if they run, check for a firewall between the nodes",
                             err);
    } else {
        deadline_notice(peers->group.deadline, text_view(&nodes));
    }
    text_free(&nodes);
    return result;
}

int rendezvous_wait(struct peers *peers, int fd, int64_t until, struct error *err)
{
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = peers->head.fd, .events = POLLIN}};
    int ready = node_group_poll(&peers->group, fds, COUNT_OF(fds), until, err);
    struct rendezvous_message message;
    int got = ready > 0 && fds[1].revents ? receive(peers, 0, &message, err) : 0;

    return got < 0 || (got > 0 && name_absent(peers, &message, false, err) < 0) ? -1 : ready;
}

int rendezvous_round(struct peers *peers, struct rendezvous_message *report,
                     struct rendezvous_message *answer, struct error *err)
{
    struct deadline *deadline = peers->group.deadline;
    bool speaks = peers->layout.own_node == 0;
    bool expired = false;

    report->report.node = peers->layout.own_node;
    if (send_message(peers, report, err) < 0)
        return -1;
    for (int64_t give_up = deadline_begin(deadline, speaks ? SLACK_JOB : SLACK_BYSTANDER);;) {
        int64_t until = speaks && !expired ? earlier(give_up, deadline->next_notice) : give_up;
        int got = receive(peers, until, answer, err);
        if (got > 0 && answer->type >= RENDEZVOUS_RETRY)
            return 0;
        if (got < 0 || (got > 0 && name_absent(peers, answer, expired, err) < 0))
            return -1;
        if (got > 0)
            continue;
        if (expired)
            return deadline_give_up(deadline, peers->head_name, "it is stopped or cut off", err);
        expired = clock_now() >= give_up;
        if (expired)
            give_up = clock_now() + ANSWER_TIMEOUT;
        if ((expired || deadline_notice_due(deadline)) &&
            send_message(peers, &(struct rendezvous_message){.type = RENDEZVOUS_ASK}, err) < 0)
            return -1;
    }
}
