#include "startup/node_group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/siblings.h"
#include "net/address.h"
#include "net/local.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    /* When a whole step is killed, its ranks see each other die. That is not worth a message.
     * A real death must be told within the second after which Slurm's PMIx ends the step. */
    SETTLE_TIME = 3 * SECOND / 10,
    FIRST_LOOK = SECOND / 10,
    SEND_TIMEOUT = 5 * SECOND,
    LEADER_TIMEOUT = 5 * SECOND,
    /* Others wait in the listener's queue: poll takes no more entries than there may be files. */
    PENDING_MAX = 16,
};

#define LATE_RANK_ADVICE                                                                           \
    "look for an error of its own above, or raise --start-timeout if it is only slow"

/* "ranks 2-3 on n2", for the local ranks that are marked. Gives their number. */
static int name_ranks(const struct node_group *group, const bool *marked, struct text *text)
{
    const struct identity *self = group->self;
    int ranks[LOCAL_RANKS_MAX] = {0};
    int count = 0;

    for (int local = 0; local < self->local_size; local++) {
        if (marked[local])
            ranks[count++] = self->local_ranks[local];
    }
    text_add(text, "rank%s ", plural(count));
    text_add_ranges(text, ranks, count);
    text_add(text, " on %s", self->host);
    return count;
}

static int lost(const struct node_group *group, int local, struct error *err)
{
    const struct identity *self = group->self;

    sleep_until(clock_now() + SETTLE_TIME);
    if (local < 0)
        return fail_with(err, STATUS_DEADLINE,
                         "the first rank to arrive on %s died during start-up; look for its error "
                         "above",
                         self->host);
    return fail_with(err, STATUS_DEADLINE,
                     "rank %d on %s died during start-up; look for its error above, or for an "
                     "out-of-memory kill",
                     self->local_ranks[local], self->host);
}

/* Gives the notice if it is due, and fails if it is time to give up. */
static int check_deadline(struct node_group *group, const bool *awaited, const char *purpose,
                          int64_t give_up, struct error *err)
{
    bool expired = clock_now() >= give_up;
    struct text text = {0};

    if (!expired && !deadline_notice_due(group->deadline))
        return 0;
    (void)name_ranks(group, awaited, &text);
    text_add(&text, " %s", purpose);
    if (expired)
        (void)deadline_give_up(group->deadline, text_view(&text), LATE_RANK_ADVICE, err);
    else
        deadline_notice(group->deadline, text_view(&text));
    text_free(&text);
    return expired ? -1 : 0;
}

static int check_alive(const struct node_group *group, const bool *awaited, struct error *err)
{
    bool marked[LOCAL_RANKS_MAX] = {0};
    struct text text = {0};

    if (!siblings_find_alive(group->task_pid, marked, group->self->local_size))
        return 0;
    for (int local = 0; local < group->self->local_size; local++)
        marked[local] = awaited[local] && !marked[local];
    int dead = name_ranks(group, marked, &text);
    if (dead) {
        sleep_until(clock_now() + SETTLE_TIME);
        error_set(err, STATUS_DEADLINE,
                  "%s ended before joining the job; look for an error above, and make sure that "
                  "every task runs rankup",
                  text_view(&text));
    }
    text_free(&text);
    return dead ? -1 : 0;
}

static json_t *greeting_of(const struct node_group *group)
{
    return json_pack("{sisi}", "version", EXCHANGE_VERSION, "local_rank", group->self->local_rank);
}

/* Gives the local rank that a greeting names. */
static int read_greeting(const struct node_group *group, const json_t *greeting, struct error *err)
{
    const struct identity *self = group->self;
    int version, local;

    if (message_unpack(greeting, err, "{sisi}", "version", &version, "local_rank", &local) < 0)
        return -1;
    if (version != EXCHANGE_VERSION)
        return fail(err, "the ranks on %s run different versions of rankup; use one", self->host);
    if (local < 0 || local >= self->local_size || local == self->local_rank ||
        group->peers[local].fd >= 0)
        return fail(err,
                    "two processes on %s claim to be local rank %d; run rankup once in each "
                    "task",
                    self->host, local);
    return local;
}

static int accept_pending(struct node_group *group, struct error *err)
{
    for (int slot = 0; slot < PENDING_MAX; slot++) {
        struct channel *caller = &group->pending[slot];
        if (caller->fd >= 0)
            continue;
        *caller = channel_on(local_accept(group->listener, err));
        if (caller->fd < 0)
            return errno == EAGAIN || errno == ECONNABORTED ? 0 : -1;
        /* One that is gone already is found out at the read. */
        (void)channel_send(caller, greeting_of(group), clock_now() + SEND_TIMEOUT, err);
    }
    return 0;
}

static int read_greetings(struct node_group *group, bool *awaited, struct error *err)
{
    for (int slot = 0; slot < PENDING_MAX; slot++) {
        struct channel *caller = &group->pending[slot];
        json_t *greeting = NULL;
        int got = caller->fd < 0 ? 0 : channel_read(caller, &greeting, err);
        if (got < 0)
            channel_close(caller);
        if (got <= 0)
            continue;
        int local = read_greeting(group, greeting, err);
        json_decref(greeting);
        if (local < 0)
            return -1;
        group->peers[local] = *caller;
        *caller = channel_on(-1);
        awaited[local] = false;
    }
    return 0;
}

/* Polls extra further entries of fds, and the peers: for data if awaited, else for a hang-up. */
static int poll_peers(struct node_group *group, const bool *awaited, int extra, int64_t until,
                      struct error *err)
{
    int size = group->self->local_size;

    for (int local = 0; local < size; local++) {
        short events = awaited && awaited[local] ? POLLIN : POLLRDHUP;
        group->fds[local] = (struct pollfd){.fd = group->peers[local].fd, .events = events};
    }
    int ready = poll_until(group->fds, size + extra, until, err);
    for (int local = 0; ready > 0 && local < size; local++) {
        if (group->fds[local].revents && !(awaited && awaited[local]))
            return lost(group, local, err);
    }
    return ready;
}

static bool any(const bool *marked, int count)
{
    return memchr(marked, true, (size_t)count) != NULL;
}

static void await_all_others(const struct node_group *group, bool *awaited)
{
    for (int local = 0; local < group->self->local_size; local++)
        awaited[local] = local != group->self->local_rank;
}

static int await_arrivals(struct node_group *group, struct error *err)
{
    int size = group->self->local_size;
    int64_t begun = clock_now();
    int64_t give_up = deadline_begin(group->deadline, SLACK_NODE);
    int64_t next_look = begun + FIRST_LOOK;
    bool awaited[LOCAL_RANKS_MAX] = {0};

    for (await_all_others(group, awaited); any(awaited, size);) {
        if (clock_now() >= next_look) {
            if (check_alive(group, awaited, err) < 0)
                return -1;
            /* Reading all of /proc is not free, so a long wait looks less often. */
            next_look = clock_now() + earlier(FIRST_LOOK + (clock_now() - begun) / 20, SECOND);
        }
        if (check_deadline(group, awaited, "to start rankup", give_up, err) < 0)
            return -1;
        int extra = 0;
        for (int slot = 0; slot < PENDING_MAX; slot++) {
            if (group->pending[slot].fd >= 0)
                group->fds[size + extra++] =
                    (struct pollfd){.fd = group->pending[slot].fd, .events = POLLIN};
        }
        if (extra < PENDING_MAX)
            group->fds[size + extra++] = (struct pollfd){.fd = group->listener, .events = POLLIN};
        int64_t until = earlier(earlier(give_up, next_look), group->deadline->next_notice);
        if (poll_peers(group, NULL, extra, until, err) < 0 || accept_pending(group, err) < 0 ||
            read_greetings(group, awaited, err) < 0)
            return -1;
    }
    /* The name is free again for a later rankup in the same step. */
    fd_close(&group->listener);
    return 0;
}

static json_t *await_leader(struct node_group *group, struct channel *channel, struct error *err)
{
    int64_t give_up = deadline_begin(group->deadline, SLACK_FOLLOWER);
    json_t *message;
    int got = channel_await(channel, &message, give_up, err);

    if (got == 0) {
        char awaited[HOST_MAX + 64];
        (void)format_into(awaited, sizeof(awaited), "the first rank to arrive on %s",
                          group->self->host);
        if (group->leader >= 0)
            (void)format_into(awaited, sizeof(awaited), "rank %d on %s",
                              group->self->local_ranks[group->leader], group->self->host);
        (void)deadline_give_up(group->deadline, awaited, "it is stopped or stuck", err);
    }
    if (got < 0)
        (void)lost(group, group->leader, err);
    return message;
}

static int follow(struct node_group *group, struct channel *channel, struct error *err)
{
    if (channel_send(channel, greeting_of(group), clock_now() + SEND_TIMEOUT, err) < 0)
        return lost(group, -1, err);
    json_t *greeting = await_leader(group, channel, err);
    group->leader = greeting ? read_greeting(group, greeting, err) : -1;
    json_decref(greeting);
    if (group->leader < 0)
        return -1;
    group->peers[group->leader] = *channel;
    *channel = channel_on(-1);
    return 0;
}

static int lead_or_follow(struct node_group *group, bool unheard, struct error *err)
{
    char name[JOB_NAME_MAX + HOST_MAX + 16];
    int64_t give_up = deadline_begin(group->deadline, SLACK_FOLLOWER);

    /* Other versions have the same name, so that they meet, and refuse each other. */
    (void)format_into(name, sizeof(name), "meeting %s %s", group->self->job, group->self->host);
    for (int64_t claim_at =
             unheard ? earlier(clock_now() + LEADER_TIMEOUT, group->deadline->deadline) : 0;
         ;) {
        bool claims = clock_now() >= claim_at;
        if (claims && (group->listener = local_claim(name, err)) >= 0)
            break;
        if (claims && errno != EADDRINUSE)
            return -1;
        group->pending[0] = channel_on(local_connect(name, err));
        if (group->pending[0].fd >= 0)
            return follow(group, &group->pending[0], err);
        /* The leader has bound the name, and is about to listen. */
        if ((errno != ECONNREFUSED && errno != EAGAIN) || clock_now() >= give_up)
            return -1;
        sleep_until(clock_now() + 1);
    }
    group->leads = true;
    return await_arrivals(group, err);
}

int node_group_open(struct node_group *group, const struct identity *self,
                    struct deadline *deadline, long task_pid, bool unheard, struct error *err)
{
    size_t size = (size_t)self->local_size;

    *group = (struct node_group){.self = self,
                                 .deadline = deadline,
                                 .task_pid = task_pid,
                                 .leads = size == 1,
                                 .leader = -1,
                                 .listener = -1};
    group->fds = allocate(size + PENDING_MAX + ROUTES_MAX, sizeof(*group->fds));
    group->peers = allocate(size + PENDING_MAX, sizeof(*group->peers));
    group->pending = group->peers + size;
    for (size_t i = 0; i < size + PENDING_MAX; i++)
        group->peers[i] = channel_on(-1);
    return group->leads ? 0 : lead_or_follow(group, unheard, err);
}

static int await_messages(struct node_group *group, json_t *messages, const char *purpose,
                          struct error *err)
{
    int size = group->self->local_size;
    int64_t give_up = deadline_begin(group->deadline, SLACK_NODE);
    bool awaited[LOCAL_RANKS_MAX] = {0};

    for (await_all_others(group, awaited); any(awaited, size);) {
        if (check_deadline(group, awaited, purpose, give_up, err) < 0 ||
            poll_peers(group, awaited, 0, earlier(give_up, group->deadline->next_notice), err) < 0)
            return -1;
        for (int local = 0; local < size; local++) {
            json_t *message;
            int got =
                group->fds[local].revents ? channel_read(&group->peers[local], &message, err) : 0;
            if (got < 0)
                return lost(group, local, err);
            if (got > 0)
                (void)json_array_set_new(messages, (size_t)local, message);
            awaited[local] &= got == 0;
        }
    }
    return 0;
}

json_t *node_group_gather(struct node_group *group, json_t *message, const char *purpose,
                          struct error *err)
{
    json_t *messages = json_array();
    int result = 0;

    if (group->leads) {
        for (int local = 0; local < group->self->local_size; local++)
            (void)json_array_append(messages, message);
        json_decref(message);
        result = await_messages(group, messages, purpose, err);
    } else if (channel_send(&group->peers[group->leader], message,
                            deadline_begin(group->deadline, SLACK_FOLLOWER), err) < 0) {
        result = lost(group, group->leader, err);
    }
    if (result == 0)
        return messages;
    json_decref(messages);
    return NULL;
}

json_t *node_group_scatter(struct node_group *group, json_t *by_local_rank, struct error *err)
{
    int result = 0;

    for (int local = 0; group->leads && result == 0 && local < group->self->local_size; local++) {
        json_t *share = json_array_get(by_local_rank, (size_t)local);
        if (local != group->self->local_rank &&
            channel_send(&group->peers[local], json_incref(share), clock_now() + SEND_TIMEOUT,
                         err) < 0)
            result = lost(group, local, err);
    }
    json_t *own = !group->leads ? await_leader(group, &group->peers[group->leader], err)
                  : result == 0
                      ? json_incref(json_array_get(by_local_rank, (size_t)group->self->local_rank))
                      : NULL;
    json_decref(by_local_rank);
    return own;
}

json_t *node_group_broadcast(struct node_group *group, json_t *message, struct error *err)
{
    json_t *copies = json_array();

    for (int local = 0; group->leads && local < group->self->local_size; local++)
        (void)json_array_append(copies, message);
    json_decref(message);
    return node_group_scatter(group, copies, err);
}

int node_group_barrier(struct node_group *group, const char *purpose, struct error *err)
{
    json_t *arrivals = node_group_gather(group, json_object(), purpose, err);
    json_t *release = arrivals ? node_group_scatter(group, arrivals, err) : NULL;

    json_decref(release);
    return release ? 0 : -1;
}

int node_group_poll(struct node_group *group, struct pollfd *fds, int count, int64_t until,
                    struct error *err)
{
    struct pollfd *extra = group->fds + group->self->local_size;

    memcpy(extra, fds, (size_t)count * sizeof(*fds));
    int ready = poll_peers(group, NULL, count, until, err);
    memcpy(fds, extra, (size_t)count * sizeof(*fds));
    return ready;
}

int node_group_wait(struct node_group *group, int fd, int64_t until, struct error *err)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN};

    return node_group_poll(group, &entry, 1, until, err);
}

void node_group_close(struct node_group *group)
{
    for (int i = 0; i < group->self->local_size + PENDING_MAX; i++)
        channel_close(&group->peers[i]);
    fd_close(&group->listener);
    free(group->peers);
    free(group->fds);
    *group = (struct node_group){0};
}
