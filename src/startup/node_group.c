#include "startup/node_group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/siblings.h"
#include "net/address.h"
#include "net/local.h"
#include "util/file.h"
#include "util/text.h"

enum {
    /* When a whole step is killed, its ranks see each other die. That is not worth a message. */
    SETTLE_TIME = SECOND / 10,
    FIRST_LOOK = SECOND / 10,
    SEND_TIMEOUT = 5 * SECOND,
    LEADER_TIMEOUT = 5 * SECOND,
    /* Others wait in the listener's queue: poll takes no more entries than there may be files. */
    GUESTS_MAX = 16,
};

#define LATE_ADVICE                                                                                \
    "look for an error of its own above, or raise --start-timeout if it is only slow"

/* "ranks 2-3 on n2", for the local ranks that are marked. Gives their number. */
static int name_ranks(const struct node_group *node_group, const bool *marked, struct text *text)
{
    const struct job *job = node_group->job;
    int ranks[LOCAL_RANKS_MAX] = {0};
    int count = 0;

    for (int local = 0; local < job->local_size; local++) {
        if (marked[local])
            ranks[count++] = job->local_ranks[local];
    }
    text_add(text, "rank%s ", plural(count));
    text_add_ranges(text, ranks, count);
    text_add(text, " on %s", job->host);
    return count;
}

static int lost(const struct node_group *node_group, int local, struct error *err)
{
    const struct job *job = node_group->job;

    sleep_until(clock_now() + SETTLE_TIME);
    if (local < 0)
        return fail_with(err, STATUS_DEADLINE,
                         "the first rank to arrive on %s died during start-up; look for its error "
                         "above",
                         job->host);
    return fail_with(err, STATUS_DEADLINE,
                     "rank %d on %s died during start-up; look for its error above, or for an "
                     "out-of-memory kill",
                     job->local_ranks[local], job->host);
}

/* Gives the notice if it is due, and fails if it is time to give up. */
static int mind_the_time(struct node_group *node_group, const bool *awaited, const char *purpose,
                         int64_t give_up, struct error *err)
{
    bool expired = clock_now() >= give_up;
    struct text text = {0};

    if (!expired && !deadline_notice_due(node_group->deadline))
        return 0;
    (void)name_ranks(node_group, awaited, &text);
    text_add(&text, " %s", purpose);
    if (expired)
        (void)deadline_give_up(node_group->deadline, text_view(&text), LATE_ADVICE, err);
    else
        deadline_notice(node_group->deadline, text_view(&text));
    text_free(&text);
    return expired ? -1 : 0;
}

static int look_for_the_dead(const struct node_group *node_group, const bool *awaited,
                             struct error *err)
{
    bool marked[LOCAL_RANKS_MAX] = {0};
    struct text text = {0};

    if (!siblings_find_alive(node_group->task_pid, marked, node_group->job->local_size))
        return 0;
    for (int local = 0; local < node_group->job->local_size; local++)
        marked[local] = awaited[local] && !marked[local];
    int dead = name_ranks(node_group, marked, &text);
    if (dead)
        error_set(err, STATUS_DEADLINE,
                  "%s ended before joining the job; look for an error above, and make sure that "
                  "every task runs rankup",
                  text_view(&text));
    text_free(&text);
    return dead ? -1 : 0;
}

static json_t *greeting_of(const struct node_group *node_group)
{
    return json_pack("{sisi}", "version", EXCHANGE_VERSION, "local_rank",
                     node_group->job->local_rank);
}

/* Gives the local rank that a greeting names. */
static int read_greeting(const struct node_group *node_group, const json_t *greeting,
                         struct error *err)
{
    const struct job *job = node_group->job;
    int version, local;

    if (message_unpack(greeting, err, "{sisi}", "version", &version, "local_rank", &local) < 0)
        return -1;
    if (version != EXCHANGE_VERSION)
        return fail(err, "the ranks on %s run different versions of rankup; use one", job->host);
    if (local < 0 || local >= job->local_size || local == job->local_rank ||
        node_group->peers[local].fd >= 0)
        return fail(err,
                    "two processes on %s claim to be local rank %d; run rankup once in each "
                    "task",
                    job->host, local);
    return local;
}

static int admit_guests(struct node_group *node_group, struct error *err)
{
    for (int slot = 0; slot < GUESTS_MAX; slot++) {
        struct channel *guest = &node_group->guests[slot];
        if (guest->fd >= 0)
            continue;
        *guest = channel_on(local_accept(node_group->listener, err));
        if (guest->fd < 0)
            return errno == EAGAIN || errno == ECONNABORTED ? 0 : -1;
        /* A guest that is gone already is found out at the read. */
        (void)channel_send(guest, greeting_of(node_group), clock_now() + SEND_TIMEOUT, err);
    }
    return 0;
}

static int handle_members(struct node_group *node_group, bool *awaited, struct error *err)
{
    for (int slot = 0; slot < GUESTS_MAX; slot++) {
        struct channel *guest = &node_group->guests[slot];
        json_t *greeting = NULL;
        int got = guest->fd < 0 ? 0 : channel_read(guest, &greeting, err);
        if (got < 0)
            channel_close(guest);
        if (got <= 0)
            continue;
        int local = read_greeting(node_group, greeting, err);
        json_decref(greeting);
        if (local < 0)
            return -1;
        node_group->peers[local] = *guest;
        *guest = channel_on(-1);
        awaited[local] = false;
    }
    return 0;
}

/* Polls extra further entries of fds, and the peers: for data if awaited, else for a hang-up. */
static int poll_peers(struct node_group *node_group, const bool *awaited, int extra, int64_t until,
                      struct error *err)
{
    int size = node_group->job->local_size;

    for (int local = 0; local < size; local++) {
        short events = awaited && awaited[local] ? POLLIN : POLLRDHUP;
        node_group->fds[local] =
            (struct pollfd){.fd = node_group->peers[local].fd, .events = events};
    }
    int ready = poll_until(node_group->fds, size + extra, until, err);
    for (int local = 0; ready > 0 && local < size; local++) {
        if (node_group->fds[local].revents && !(awaited && awaited[local]))
            return lost(node_group, local, err);
    }
    return ready;
}

static bool any(const bool *marked, int count)
{
    return memchr(marked, true, (size_t)count) != NULL;
}

static void await_all_others(const struct node_group *node_group, bool *awaited)
{
    for (int local = 0; local < node_group->job->local_size; local++)
        awaited[local] = local != node_group->job->local_rank;
}

static int await_arrivals(struct node_group *node_group, struct error *err)
{
    int size = node_group->job->local_size;
    int64_t begun = clock_now();
    int64_t give_up = deadline_begin(node_group->deadline, SLACK_NODE);
    int64_t next_look = begun + FIRST_LOOK;
    bool awaited[LOCAL_RANKS_MAX] = {0};

    for (await_all_others(node_group, awaited); any(awaited, size);) {
        if (clock_now() >= next_look) {
            if (look_for_the_dead(node_group, awaited, err) < 0)
                return -1;
            /* Reading all of /proc is not free, so a long wait looks less often. */
            next_look = clock_now() + earlier(FIRST_LOOK + (clock_now() - begun) / 20, SECOND);
        }
        if (mind_the_time(node_group, awaited, "to start rankup", give_up, err) < 0)
            return -1;
        int extra = 0;
        for (int slot = 0; slot < GUESTS_MAX; slot++) {
            if (node_group->guests[slot].fd >= 0)
                node_group->fds[size + extra++] =
                    (struct pollfd){.fd = node_group->guests[slot].fd, .events = POLLIN};
        }
        if (extra < GUESTS_MAX)
            node_group->fds[size + extra++] =
                (struct pollfd){.fd = node_group->listener, .events = POLLIN};
        int64_t until = earlier(earlier(give_up, next_look), node_group->deadline->next_notice);
        if (poll_peers(node_group, NULL, extra, until, err) < 0 ||
            admit_guests(node_group, err) < 0 || handle_members(node_group, awaited, err) < 0)
            return -1;
    }
    /* The name is free again for a later rankup in the same step. */
    fd_close(&node_group->listener);
    return 0;
}

static json_t *handle_leader(struct node_group *node_group, struct channel *channel,
                             struct error *err)
{
    int64_t give_up = deadline_begin(node_group->deadline, SLACK_FOLLOWER);
    json_t *message;
    int got = channel_await(channel, &message, give_up, err);

    if (got == 0) {
        char awaited[HOST_MAX + 64];
        (void)format_into(awaited, sizeof(awaited), "the first rank to arrive on %s",
                          node_group->job->host);
        if (node_group->leader >= 0)
            (void)format_into(awaited, sizeof(awaited), "rank %d on %s",
                              node_group->job->local_ranks[node_group->leader],
                              node_group->job->host);
        (void)deadline_give_up(node_group->deadline, awaited, "it is stopped or stuck", err);
    }
    if (got < 0)
        (void)lost(node_group, node_group->leader, err);
    return message;
}

static int follow(struct node_group *node_group, struct channel *channel, struct error *err)
{
    if (channel_send(channel, greeting_of(node_group), clock_now() + SEND_TIMEOUT, err) < 0)
        return lost(node_group, -1, err);
    json_t *greeting = handle_leader(node_group, channel, err);
    node_group->leader = greeting ? read_greeting(node_group, greeting, err) : -1;
    json_decref(greeting);
    if (node_group->leader < 0)
        return -1;
    node_group->peers[node_group->leader] = *channel;
    *channel = channel_on(-1);
    return 0;
}

static int lead_or_follow(struct node_group *node_group, bool unheard, struct error *err)
{
    char name[JOB_NAME_MAX + HOST_MAX + 16];
    int64_t give_up = deadline_begin(node_group->deadline, SLACK_FOLLOWER);

    (void)format_into(name, sizeof(name), "meeting %s %s", node_group->job->name,
                      node_group->job->host);
    for (int64_t claim_at =
             unheard ? earlier(clock_now() + LEADER_TIMEOUT, node_group->deadline->deadline) : 0;
         ;) {
        bool claims = clock_now() >= claim_at;
        if (claims && (node_group->listener = local_claim(name, err)) >= 0)
            break;
        if (claims && errno != EADDRINUSE)
            return -1;
        node_group->guests[0] = channel_on(local_connect(name, err));
        if (node_group->guests[0].fd >= 0)
            return follow(node_group, &node_group->guests[0], err);
        /* The leader has bound the name, and is about to listen. */
        if ((errno != ECONNREFUSED && errno != EAGAIN) || clock_now() >= give_up)
            return -1;
        sleep_until(clock_now() + 1);
    }
    node_group->leads = true;
    return await_arrivals(node_group, err);
}

int node_group_open(struct node_group *node_group, const struct job *job, struct deadline *deadline,
                    long task_pid, bool unheard, struct error *err)
{
    size_t size = (size_t)job->local_size;

    *node_group = (struct node_group){.job = job,
                                      .deadline = deadline,
                                      .task_pid = task_pid,
                                      .leads = size == 1,
                                      .leader = -1,
                                      .listener = -1};
    node_group->fds = calloc(size + GUESTS_MAX + ROUTES_MAX, sizeof(*node_group->fds));
    node_group->peers =
        node_group->fds ? calloc(size + GUESTS_MAX, sizeof(*node_group->peers)) : NULL;
    if (!node_group->peers)
        return fail_no_memory(err);
    node_group->guests = node_group->peers + size;
    for (size_t i = 0; i < size + GUESTS_MAX; i++)
        node_group->peers[i] = channel_on(-1);
    return node_group->leads ? 0 : lead_or_follow(node_group, unheard, err);
}

static int gather(struct node_group *node_group, json_t *messages, const char *purpose,
                  struct error *err)
{
    int size = node_group->job->local_size;
    int64_t give_up = deadline_begin(node_group->deadline, SLACK_NODE);
    bool awaited[LOCAL_RANKS_MAX] = {0};

    for (await_all_others(node_group, awaited); any(awaited, size);) {
        if (mind_the_time(node_group, awaited, purpose, give_up, err) < 0 ||
            poll_peers(node_group, awaited, 0, earlier(give_up, node_group->deadline->next_notice),
                       err) < 0)
            return -1;
        for (int local = 0; local < size; local++) {
            json_t *message;
            int got = node_group->fds[local].revents
                          ? channel_read(&node_group->peers[local], &message, err)
                          : 0;
            if (got < 0)
                return lost(node_group, local, err);
            if (got > 0 && json_array_set_new(messages, (size_t)local, message) < 0)
                return fail_no_memory(err);
            awaited[local] &= got == 0;
        }
    }
    return 0;
}

/* A new reference to what that rank is to get of an answer. */
static json_t *share_of(json_t *answer, int local)
{
    json_t *own = json_array_get(json_object_get(answer, "each"), (size_t)local);
    json_t *share = own ? json_copy(answer) : json_incref(answer);

    if (own && (json_object_del(share, "each") < 0 || json_object_update(share, own) < 0)) {
        json_decref(share);
        return NULL;
    }
    return share;
}

int node_group_announce(struct node_group *node_group, json_t *news, struct error *err)
{
    for (int local = 0; local < node_group->job->local_size; local++) {
        struct channel *peer = &node_group->peers[local];
        if (peer->fd >= 0 &&
            channel_send(peer, share_of(news, local), clock_now() + SEND_TIMEOUT, err) < 0)
            return lost(node_group, local, err);
    }
    return 0;
}

json_t *node_group_receive(struct node_group *node_group, struct error *err)
{
    return handle_leader(node_group, &node_group->peers[node_group->leader], err);
}

static json_t *lead_round(struct node_group *node_group, json_t *message, const char *purpose,
                          node_group_decide *decide, void *context, struct error *err)
{
    json_t *messages = json_array();
    json_t *answer = NULL;
    int result = 0;

    for (int local = 0; result == 0 && local < node_group->job->local_size; local++)
        result = json_array_append(messages, message) < 0 ? fail_no_memory(err) : 0;
    if (result == 0 && gather(node_group, messages, purpose, err) == 0)
        answer = decide(messages, context, err);
    json_t *own = answer && node_group_announce(node_group, answer, err) == 0
                      ? allocated(share_of(answer, node_group->job->local_rank), err)
                      : NULL;
    json_decref(answer);
    json_decref(messages);
    json_decref(message);
    return own;
}

json_t *node_group_round(struct node_group *node_group, json_t *message, const char *purpose,
                         node_group_decide *decide, void *context, struct error *err)
{
    if (!allocated(message, err))
        return NULL;
    if (node_group->leads)
        return lead_round(node_group, message, purpose, decide, context, err);
    struct channel *leader = &node_group->peers[node_group->leader];
    if (channel_send(leader, message, deadline_begin(node_group->deadline, SLACK_FOLLOWER), err) ==
        0)
        return handle_leader(node_group, leader, err);
    (void)lost(node_group, node_group->leader, err);
    return NULL;
}

int node_group_poll(struct node_group *node_group, struct pollfd *fds, int count, int64_t until,
                    struct error *err)
{
    struct pollfd *extra = node_group->fds + node_group->job->local_size;

    memcpy(extra, fds, (size_t)count * sizeof(*fds));
    int ready = poll_peers(node_group, NULL, count, until, err);
    memcpy(fds, extra, (size_t)count * sizeof(*fds));
    return ready;
}

int node_group_wait(struct node_group *node_group, int fd, short events, int64_t until,
                    struct error *err)
{
    struct pollfd entry = {.fd = fd, .events = events};

    return node_group_poll(node_group, &entry, 1, until, err);
}

void node_group_close(struct node_group *node_group)
{
    if (node_group->peers) {
        for (int i = 0; i < node_group->job->local_size + GUESTS_MAX; i++)
            channel_close(&node_group->peers[i]);
        fd_close(&node_group->listener);
    }
    free(node_group->peers);
    free(node_group->fds);
    *node_group = (struct node_group){0};
}
