/* A node's side of the rendezvous; proto/rendezvous.h has the protocol. */
#include "startup/start.h"

enum { TURN_LENGTH = 200, TURNS = 10, ANSWER_TIMEOUT = SECOND };

void rendezvous_take_turn(const struct start *start)
{
    sleep_until(clock_now() + earlier(start->rank_info.node_rank + 1, TURNS) * TURN_LENGTH);
}

static int lost_keeper(const struct start *start, struct error *err)
{
    rendezvous_take_turn(start);
    return fail_with(err, STATUS_DEADLINE, "lost %s: %s; look for errors from that node above",
                     start->keeper_name, err->text);
}

/* Gives 1 with a message, 0 at until, or -1. */
static int handle_message(struct start *start, int64_t until, json_t **storage,
                          struct rendezvous_message *message, struct error *err)
{
    int got;

    while ((got = channel_read(&start->to_keeper, storage, err)) == 0) {
        int ready = node_group_wait(&start->node_group, start->to_keeper.fd, POLLIN, until, err);
        if (ready <= 0)
            return ready;
    }
    return got > 0 && rendezvous_parse(*storage, message, err) == 0 ? 1 : lost_keeper(start, err);
}

static int send_message(struct start *start, const struct rendezvous_message *message,
                        struct error *err)
{
    int64_t give_up = deadline_begin(&start->deadline, SLACK_NODE);

    return channel_send(&start->to_keeper, rendezvous_pack(message), give_up, err) < 0
               ? lost_keeper(start, err)
               : 0;
}

/* Handles any message but the end of a round. Gives -1 if the wait is over. */
static int handle_news(struct start *start, const struct rendezvous_message *message, bool expired,
                       struct error *err)
{
    bool lost = message->type == RENDEZVOUS_LOST;
    const json_t *named = lost || message->type == RENDEZVOUS_MISSING ? message->nodes : NULL;
    struct text nodes = {0};
    int result = 0;

    text_add(&nodes, "node%s ", plural((long)json_array_size(named)));
    layout_describe(&start->layout, named, &nodes);
    if (lost) {
        /* A rank that is left on that node can say more. */
        sleep_until(clock_now() + 2L * TURN_LENGTH);
        result = fail_with(err, STATUS_DEADLINE,
                           "%s was lost during start-up; look for errors from there above",
                           text_view(&nodes));
    } else if (expired) {
        result =
            deadline_give_up(&start->deadline, text_view(&nodes),
                             "look for errors from there above. If the tasks are only slow, raise "
                             "--start-timeout; if they run, check for a firewall between the nodes",
                             err);
    } else {
        deadline_notice(&start->deadline, text_view(&nodes));
    }
    text_free(&nodes);
    return result;
}

int rendezvous_wait(struct start *start, int fd, int64_t until, struct error *err)
{
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN},
                           {.fd = start->to_keeper.fd, .events = POLLIN}};
    int ready = node_group_poll(&start->node_group, fds, COUNT_OF(fds), until, err);
    struct rendezvous_message message;
    json_t *storage = NULL;

    if (ready > 0 && fds[1].revents &&
        (handle_message(start, 0, &storage, &message, err) < 0 ||
         (storage && handle_news(start, &message, false, err) < 0)))
        ready = -1;
    json_decref(storage);
    return ready;
}

json_t *rendezvous_round(struct start *start, struct rendezvous_message report,
                         struct rendezvous_message *answer, struct error *err)
{
    struct deadline *deadline = &start->deadline;
    bool speaks = start->rank_info.node_rank == 0;
    bool expired = false;

    report.report.node = start->rank_info.node_rank;
    if (send_message(start, &report, err) < 0)
        return NULL;
    for (int64_t give_up = deadline_begin(deadline, speaks ? SLACK_JOB : SLACK_BYSTANDER);;) {
        json_t *storage = NULL;
        int64_t until = speaks && !expired ? earlier(give_up, deadline->next_notice) : give_up;
        int got = handle_message(start, until, &storage, answer, err);
        if (got > 0 && answer->type >= RENDEZVOUS_RETRY)
            return storage;
        if (got > 0)
            got = handle_news(start, answer, expired, err) < 0 ? -1 : 1;
        json_decref(storage);
        if (got < 0)
            return NULL;
        if (got > 0)
            continue;
        if (expired) {
            (void)deadline_give_up(deadline, start->keeper_name, "it is stopped or cut off", err);
            return NULL;
        }
        expired = clock_now() >= give_up;
        if (expired)
            give_up = clock_now() + ANSWER_TIMEOUT;
        if ((expired || deadline_notice_due(deadline)) &&
            send_message(start, &(struct rendezvous_message){.type = RENDEZVOUS_ASK}, err) < 0)
            return NULL;
    }
}
