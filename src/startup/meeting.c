#include "startup/meeting.h"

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
    SEND_PATIENCE = 5 * SECOND,
    LEADER_PATIENCE = 5 * SECOND,
    /* Others wait in the listener's queue: poll takes no more entries than there may be files. */
    GUESTS_MAX = 16,
};

#define LATE_ADVICE                                                                                \
    "look for an error of its own above, or raise --start-timeout if it is only slow"

/* "ranks 2-3 on n2", for the local ranks that are marked. Gives their number. */
static int name_ranks(const struct meeting *meeting, const bool *marked, struct text *text)
{
    const struct job *job = meeting->job;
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

static int lost(const struct meeting *meeting, int local, struct error *err)
{
    const struct job *job = meeting->job;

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
static int mind_the_time(struct meeting *meeting, const bool *awaited, const char *purpose,
                         int64_t give_up, struct error *err)
{
    bool expired = clock_now() >= give_up;
    struct text text = {0};

    if (!expired && !patience_notice_due(meeting->patience))
        return 0;
    (void)name_ranks(meeting, awaited, &text);
    text_add(&text, " %s", purpose);
    if (expired)
        (void)patience_give_up(meeting->patience, text_view(&text), LATE_ADVICE, err);
    else
        patience_notice(meeting->patience, text_view(&text));
    text_free(&text);
    return expired ? -1 : 0;
}

static int look_for_the_dead(const struct meeting *meeting, const bool *awaited, struct error *err)
{
    bool marked[LOCAL_RANKS_MAX] = {0};
    struct text text = {0};

    if (!siblings_find_alive(meeting->task_pid, marked, meeting->job->local_size))
        return 0;
    for (int local = 0; local < meeting->job->local_size; local++)
        marked[local] = awaited[local] && !marked[local];
    int dead = name_ranks(meeting, marked, &text);
    if (dead)
        error_set(err, STATUS_DEADLINE,
                  "%s ended before joining the job; look for an error above, and make sure that "
                  "every task runs rankup",
                  text_view(&text));
    text_free(&text);
    return dead ? -1 : 0;
}

static json_t *greeting_of(const struct meeting *meeting)
{
    return json_pack("{sisi}", "version", EXCHANGE_VERSION, "local_rank", meeting->job->local_rank);
}

/* Gives the local rank that a greeting names. */
static int read_greeting(const struct meeting *meeting, const json_t *greeting, struct error *err)
{
    const struct job *job = meeting->job;
    int version, local;

    if (message_unpack(greeting, err, "{sisi}", "version", &version, "local_rank", &local) < 0)
        return -1;
    if (version != EXCHANGE_VERSION)
        return fail(err, "the ranks on %s run different versions of rankup; use one", job->host);
    if (local < 0 || local >= job->local_size || local == job->local_rank ||
        meeting->peers[local].fd >= 0)
        return fail(err,
                    "two processes on %s claim to be local rank %d; run rankup once in each "
                    "task",
                    job->host, local);
    return local;
}

static int admit_guests(struct meeting *meeting, struct error *err)
{
    for (int slot = 0; slot < GUESTS_MAX; slot++) {
        struct channel *guest = &meeting->guests[slot];
        if (guest->fd >= 0)
            continue;
        *guest = channel_on(local_accept(meeting->listener, err));
        if (guest->fd < 0)
            return errno == EAGAIN || errno == ECONNABORTED ? 0 : -1;
        /* A guest that is gone already is found out at the read. */
        (void)channel_send(guest, greeting_of(meeting), clock_now() + SEND_PATIENCE, err);
    }
    return 0;
}

static int hear_guests(struct meeting *meeting, bool *awaited, struct error *err)
{
    for (int slot = 0; slot < GUESTS_MAX; slot++) {
        struct channel *guest = &meeting->guests[slot];
        json_t *greeting = NULL;
        int got = guest->fd < 0 ? 0 : channel_read(guest, &greeting, err);
        if (got < 0)
            channel_close(guest);
        if (got <= 0)
            continue;
        int local = read_greeting(meeting, greeting, err);
        json_decref(greeting);
        if (local < 0)
            return -1;
        meeting->peers[local] = *guest;
        *guest = channel_on(-1);
        awaited[local] = false;
    }
    return 0;
}

/* Polls extra further entries of fds, and the peers: for data if awaited, else for a hang-up. */
static int poll_peers(struct meeting *meeting, const bool *awaited, int extra, int64_t until,
                      struct error *err)
{
    int size = meeting->job->local_size;

    for (int local = 0; local < size; local++) {
        short events = awaited && awaited[local] ? POLLIN : POLLRDHUP;
        meeting->fds[local] = (struct pollfd){.fd = meeting->peers[local].fd, .events = events};
    }
    int ready = poll_until(meeting->fds, size + extra, until, err);
    for (int local = 0; ready > 0 && local < size; local++) {
        if (meeting->fds[local].revents && !(awaited && awaited[local]))
            return lost(meeting, local, err);
    }
    return ready;
}

static bool any(const bool *marked, int count)
{
    return memchr(marked, true, (size_t)count) != NULL;
}

static void await_all_others(const struct meeting *meeting, bool *awaited)
{
    for (int local = 0; local < meeting->job->local_size; local++)
        awaited[local] = local != meeting->job->local_rank;
}

static int await_arrivals(struct meeting *meeting, struct error *err)
{
    int size = meeting->job->local_size;
    int64_t begun = clock_now();
    int64_t give_up = patience_begin(meeting->patience, SLACK_NODE);
    int64_t next_look = begun + FIRST_LOOK;
    bool awaited[LOCAL_RANKS_MAX] = {0};

    for (await_all_others(meeting, awaited); any(awaited, size);) {
        if (clock_now() >= next_look) {
            if (look_for_the_dead(meeting, awaited, err) < 0)
                return -1;
            /* Reading all of /proc is not free, so a long wait looks less often. */
            next_look = clock_now() + earlier(FIRST_LOOK + (clock_now() - begun) / 20, SECOND);
        }
        if (mind_the_time(meeting, awaited, "to start rankup", give_up, err) < 0)
            return -1;
        int extra = 0;
        for (int slot = 0; slot < GUESTS_MAX; slot++) {
            if (meeting->guests[slot].fd >= 0)
                meeting->fds[size + extra++] =
                    (struct pollfd){.fd = meeting->guests[slot].fd, .events = POLLIN};
        }
        if (extra < GUESTS_MAX)
            meeting->fds[size + extra++] =
                (struct pollfd){.fd = meeting->listener, .events = POLLIN};
        int64_t until = earlier(earlier(give_up, next_look), meeting->patience->next_notice);
        if (poll_peers(meeting, NULL, extra, until, err) < 0 || admit_guests(meeting, err) < 0 ||
            hear_guests(meeting, awaited, err) < 0)
            return -1;
    }
    /* The name is free again for a later rankup in the same step. */
    fd_close(&meeting->listener);
    return 0;
}

static json_t *hear_leader(struct meeting *meeting, struct channel *channel, struct error *err)
{
    int64_t give_up = patience_begin(meeting->patience, SLACK_FOLLOWER);
    json_t *message;
    int got = channel_await(channel, &message, give_up, err);

    if (got == 0) {
        char awaited[HOST_MAX + 64];
        (void)format_into(awaited, sizeof(awaited), "the first rank to arrive on %s",
                          meeting->job->host);
        if (meeting->leader >= 0)
            (void)format_into(awaited, sizeof(awaited), "rank %d on %s",
                              meeting->job->local_ranks[meeting->leader], meeting->job->host);
        (void)patience_give_up(meeting->patience, awaited, "it is stopped or stuck", err);
    }
    if (got < 0)
        (void)lost(meeting, meeting->leader, err);
    return message;
}

static int follow(struct meeting *meeting, struct channel *channel, struct error *err)
{
    if (channel_send(channel, greeting_of(meeting), clock_now() + SEND_PATIENCE, err) < 0)
        return lost(meeting, -1, err);
    json_t *greeting = hear_leader(meeting, channel, err);
    meeting->leader = greeting ? read_greeting(meeting, greeting, err) : -1;
    json_decref(greeting);
    if (meeting->leader < 0)
        return -1;
    meeting->peers[meeting->leader] = *channel;
    *channel = channel_on(-1);
    return 0;
}

static int lead_or_follow(struct meeting *meeting, bool unheard, struct error *err)
{
    char name[JOB_NAME_MAX + HOST_MAX + 16];
    int64_t give_up = patience_begin(meeting->patience, SLACK_FOLLOWER);

    (void)format_into(name, sizeof(name), "meeting %s %s", meeting->job->name, meeting->job->host);
    for (int64_t claim_at =
             unheard ? earlier(clock_now() + LEADER_PATIENCE, meeting->patience->deadline) : 0;
         ;) {
        bool claims = clock_now() >= claim_at;
        if (claims && (meeting->listener = local_claim(name, err)) >= 0)
            break;
        if (claims && errno != EADDRINUSE)
            return -1;
        meeting->guests[0] = channel_on(local_connect(name, err));
        if (meeting->guests[0].fd >= 0)
            return follow(meeting, &meeting->guests[0], err);
        /* The leader has bound the name, and is about to listen. */
        if ((errno != ECONNREFUSED && errno != EAGAIN) || clock_now() >= give_up)
            return -1;
        sleep_until(clock_now() + 1);
    }
    meeting->leads = true;
    return await_arrivals(meeting, err);
}

int meeting_open(struct meeting *meeting, const struct job *job, struct patience *patience,
                 long task_pid, bool unheard, struct error *err)
{
    size_t size = (size_t)job->local_size;

    *meeting = (struct meeting){.job = job,
                                .patience = patience,
                                .task_pid = task_pid,
                                .leads = size == 1,
                                .leader = -1,
                                .listener = -1};
    meeting->fds = calloc(size + GUESTS_MAX + ROUTES_MAX, sizeof(*meeting->fds));
    meeting->peers = meeting->fds ? calloc(size + GUESTS_MAX, sizeof(*meeting->peers)) : NULL;
    if (!meeting->peers)
        return fail_no_memory(err);
    meeting->guests = meeting->peers + size;
    for (size_t i = 0; i < size + GUESTS_MAX; i++)
        meeting->peers[i] = channel_on(-1);
    return meeting->leads ? 0 : lead_or_follow(meeting, unheard, err);
}

static int gather(struct meeting *meeting, json_t *messages, const char *purpose, struct error *err)
{
    int size = meeting->job->local_size;
    int64_t give_up = patience_begin(meeting->patience, SLACK_NODE);
    bool awaited[LOCAL_RANKS_MAX] = {0};

    for (await_all_others(meeting, awaited); any(awaited, size);) {
        if (mind_the_time(meeting, awaited, purpose, give_up, err) < 0 ||
            poll_peers(meeting, awaited, 0, earlier(give_up, meeting->patience->next_notice), err) <
                0)
            return -1;
        for (int local = 0; local < size; local++) {
            json_t *message;
            int got = meeting->fds[local].revents
                          ? channel_read(&meeting->peers[local], &message, err)
                          : 0;
            if (got < 0)
                return lost(meeting, local, err);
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

int meeting_announce(struct meeting *meeting, json_t *news, struct error *err)
{
    for (int local = 0; local < meeting->job->local_size; local++) {
        struct channel *peer = &meeting->peers[local];
        if (peer->fd >= 0 &&
            channel_send(peer, share_of(news, local), clock_now() + SEND_PATIENCE, err) < 0)
            return lost(meeting, local, err);
    }
    return 0;
}

json_t *meeting_hear(struct meeting *meeting, struct error *err)
{
    return hear_leader(meeting, &meeting->peers[meeting->leader], err);
}

static json_t *lead_round(struct meeting *meeting, json_t *message, const char *purpose,
                          meeting_decide *decide, void *context, struct error *err)
{
    json_t *messages = json_array();
    json_t *answer = NULL;
    int result = 0;

    for (int local = 0; result == 0 && local < meeting->job->local_size; local++)
        result = json_array_append(messages, message) < 0 ? fail_no_memory(err) : 0;
    if (result == 0 && gather(meeting, messages, purpose, err) == 0)
        answer = decide(messages, context, err);
    json_t *own = answer && meeting_announce(meeting, answer, err) == 0
                      ? allocated(share_of(answer, meeting->job->local_rank), err)
                      : NULL;
    json_decref(answer);
    json_decref(messages);
    json_decref(message);
    return own;
}

json_t *meeting_round(struct meeting *meeting, json_t *message, const char *purpose,
                      meeting_decide *decide, void *context, struct error *err)
{
    if (!allocated(message, err))
        return NULL;
    if (meeting->leads)
        return lead_round(meeting, message, purpose, decide, context, err);
    struct channel *leader = &meeting->peers[meeting->leader];
    if (channel_send(leader, message, patience_begin(meeting->patience, SLACK_FOLLOWER), err) == 0)
        return hear_leader(meeting, leader, err);
    (void)lost(meeting, meeting->leader, err);
    return NULL;
}

int meeting_poll(struct meeting *meeting, struct pollfd *fds, int count, int64_t until,
                 struct error *err)
{
    struct pollfd *extra = meeting->fds + meeting->job->local_size;

    memcpy(extra, fds, (size_t)count * sizeof(*fds));
    int ready = poll_peers(meeting, NULL, count, until, err);
    memcpy(fds, extra, (size_t)count * sizeof(*fds));
    return ready;
}

int meeting_wait(struct meeting *meeting, int fd, short events, int64_t until, struct error *err)
{
    struct pollfd entry = {.fd = fd, .events = events};

    return meeting_poll(meeting, &entry, 1, until, err);
}

void meeting_close(struct meeting *meeting)
{
    if (meeting->peers) {
        for (int i = 0; i < meeting->job->local_size + GUESTS_MAX; i++)
            channel_close(&meeting->peers[i]);
        fd_close(&meeting->listener);
    }
    free(meeting->peers);
    free(meeting->fds);
    *meeting = (struct meeting){0};
}
