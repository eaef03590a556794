#include "keeper/roll.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "keeper/findings.h"
#include "keeper/keeper.h"
#include "net/channel.h"
#include "util/clock.h"
#include "util/file.h"

enum {
    STRANGERS_MAX = 256, /* beyond this, a new connection pushes out the oldest stranger */
    GREETING_MAX = 256,
    OTHER_FILES = 32,
    ROUNDS = 2,
    SEND_PATIENCE = SECOND,
};

struct caller {
    struct channel channel;
    bool trusted;
    int node; /* -1 until its first report */
    int reports;
};

static int raise_file_limit(int needed, struct error *err)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail(err, "cannot read the limit on open files: %s", strerror(errno));
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < (rlim_t)needed || setrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail(err, "this job needs %d open files and may have %llu; raise ulimit -Hn", needed,
                    (unsigned long long)limit.rlim_max);
    return 0;
}

static int watch(const struct roll *roll, int fd, struct caller *caller, struct error *err)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = caller};

    if (roll->events < 0 || epoll_ctl(roll->events, EPOLL_CTL_ADD, fd, &event) < 0)
        return fail(err, "cannot watch a socket: %s", strerror(errno));
    return 0;
}

int roll_open(struct roll *roll, int listener, const char *secret, int nodes, struct error *err)
{
    int capacity = nodes + STRANGERS_MAX;

    *roll = (struct roll){
        .listener = listener,
        .secret = secret,
        .nodes = nodes,
        .lost = -1,
        .callers = calloc((size_t)capacity, sizeof(struct caller)),
        .by_node = calloc((size_t)nodes, sizeof(struct caller *)),
        .findings = json_object(),
        .events = epoll_create1(EPOLL_CLOEXEC),
    };
    if (!roll->callers || !roll->by_node || !roll->findings)
        return fail_no_memory(err);
    for (; roll->capacity < capacity; roll->capacity++)
        roll->callers[roll->capacity].channel = channel_on(-1);
    if (watch(roll, listener, NULL, err) < 0)
        return -1;
    return raise_file_limit(capacity + OTHER_FILES, err);
}

void roll_close(struct roll *roll)
{
    for (int i = 0; i < roll->capacity; i++)
        channel_close(&roll->callers[i].channel);
    free(roll->callers);
    free(roll->by_node);
    json_decref(roll->findings);
    fd_close(&roll->events);
    fd_close(&roll->listener);
    *roll = ROLL_CLOSED;
}

static int admit(struct roll *roll, struct error *err)
{
    int fd = accept4(roll->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS))
        return fail(err, "cannot accept a node's connection: %s", strerror(errno));
    /* Slots are used in turn, so the next one that is not trusted is free or the oldest. */
    for (int tries = 0; fd >= 0 && tries < roll->capacity; tries++) {
        struct caller *caller = &roll->callers[roll->next_slot];
        roll->next_slot = (roll->next_slot + 1) % roll->capacity;
        if (caller->trusted)
            continue;
        channel_close(&caller->channel);
        *caller = (struct caller){.channel = channel_on(fd), .node = -1};
        caller->channel.limit = GREETING_MAX;
        return watch(roll, fd, caller, err);
    }
    fd_close(&fd);
    return 0;
}

/* A failure shows as a hang-up at the next read. */
static void tell(struct caller *caller, json_t *message)
{
    struct error gone;

    if (channel_send(&caller->channel, message, clock_now() + SEND_PATIENCE, &gone) < 0)
        (void)shutdown(caller->channel.fd, SHUT_RDWR);
}

static bool knows_secret(const struct roll *roll, const json_t *greeting)
{
    const char *offered = json_string_value(json_object_get(greeting, "secret"));
    int difference = 0;

    if (!offered || strlen(offered) != SECRET_HALF)
        return false;
    for (int i = 0; i < SECRET_HALF; i++)
        difference |= offered[i] ^ roll->secret[i];
    return difference == 0;
}

static bool has_reported(const struct roll *roll, const struct caller *caller)
{
    return caller && caller->reports > roll->round;
}

static json_t *list_missing(const struct roll *roll)
{
    json_t *missing = json_array();

    for (int node = 0; missing && node < roll->nodes; node++) {
        if (!has_reported(roll, roll->by_node[node]) &&
            json_array_append_new(missing, json_integer(node)) < 0) {
            json_decref(missing);
            missing = NULL;
        }
    }
    return json_pack("{so}", "missing", missing);
}

/* Gives -1 for a caller that is to be hung up on. */
static int hear(struct roll *roll, struct caller *caller, const json_t *message)
{
    struct error ignored;
    json_t *findings;
    int node;

    if (!caller->trusted) {
        if (!knows_secret(roll, message))
            return -1;
        caller->trusted = true;
        caller->channel.limit = MESSAGE_MAX;
        tell(caller, json_pack("{ss}", "secret", roll->secret + SECRET_HALF));
    } else if (json_object_get(message, "ask")) {
        /* Otherwise the question has crossed the end of its round. */
        if (has_reported(roll, caller))
            tell(caller, list_missing(roll));
    } else {
        if (message_unpack(message, &ignored, "{siso}", "node", &node, "findings", &findings) < 0 ||
            node < 0 || node >= roll->nodes || has_reported(roll, caller) ||
            roll->by_node[node] != (caller->node < 0 ? NULL : caller) ||
            findings_merge(roll->findings, findings, &ignored) < 0)
            return -1;
        caller->node = node;
        caller->reports++;
        roll->by_node[node] = caller;
        roll->reported++;
    }
    return 0;
}

static void hang_up(struct roll *roll, struct caller *caller)
{
    channel_close(&caller->channel);
    if (caller->node < 0)
        caller->trusted = false;
    else if (roll->lost < 0)
        roll->lost = caller->node;
}

static void conclude(struct roll *roll)
{
    struct caller *speaker = roll->by_node[0];

    if (!speaker || speaker->channel.fd < 0 || (roll->lost < 0 && roll->reported < roll->nodes))
        return;
    if (roll->lost >= 0) {
        tell(speaker, json_pack("{s[i]}", "lost", roll->lost));
    } else if (json_object_get(roll->findings, "fault")) {
        tell(speaker, json_pack("{sO}", "findings", roll->findings));
    } else {
        tell(speaker, json_pack("{sO}", "findings", roll->findings));
        for (int node = 1; node < roll->nodes; node++)
            tell(roll->by_node[node], json_pack("{s{}}", "findings"));
        roll->reported = 0;
        if (++roll->round == ROUNDS)
            roll_close(roll);
        return;
    }
    /* The others stay on the line, in silence, until node 0 has ended the job. */
    channel_close(&speaker->channel);
}

int roll_serve(struct roll *roll, struct error *err)
{
    struct epoll_event events[64];
    int count = epoll_wait(roll->events, events, COUNT_OF(events), 0);

    if (count < 0 && errno != EINTR)
        return fail(err, "cannot wait for the nodes: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        struct caller *caller = events[i].data.ptr;
        struct error ignored;
        json_t *message;
        if (!caller) {
            if (admit(roll, err) < 0)
                return -1;
            continue;
        }
        int got = channel_read(&caller->channel, &message, &ignored);
        if (got < 0 || (got > 0 && hear(roll, caller, message) < 0))
            hang_up(roll, caller);
        json_decref(message);
    }
    conclude(roll);
    return 0;
}
