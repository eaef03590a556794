#include "store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <time.h>

#include "store/acceptor.h"
#include "store/session.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/memory.h"

/* Limits on keys and values, and on unfinished requests and replies. */
enum { STORED_MAX = 1 << 30, IN_TRANSIT_MAX = 1 << 30 };
/* Bounds on the work of one store_serve. */
enum { EVENTS_A_TURN = 256, WAKES_A_TURN = 1024, READ_SIZE = 64 << 10, PIECES = 128 };
/* See take_events. */
enum { CROWD = 256, GATHER_NANOSECONDS = 250000, WORTH_GATHERING = 4, TURNS_WITHOUT = 128 };
/* PyTorch greets as soon as it has connected. */
enum { GREETING_TIMEOUT = 2 * SECOND };

struct client {
    struct session session; /* first, so that a woken session is its client */
    int fd;
    uint32_t watched;
    size_t memory; /* its part of in_transit */
    int64_t arrived;
    union socket_address peer;
    struct clients *list;
    TAILQ_ENTRY(client) in_list;
};

TAILQ_HEAD(clients, client);

struct store {
    struct acceptor acceptor;
    struct shared_state shared_state;
    struct clients silent, greeted;
    struct clients dropped; /* kept until the end of the turn, whose events may point at them */
    size_t client_count;
    size_t in_transit;
    int turns_until_gathering;
    int more_to_wake; /* a flag */
    bool was_used;
    bool logged[DROP_REASONS];
    char scratch[READ_SIZE];
};

static void move_to(struct clients *list, struct client *client)
{
    if (client->list)
        TAILQ_REMOVE(client->list, client, in_list);
    TAILQ_INSERT_TAIL(list, client, in_list);
    client->list = list;
}

static void drop(struct store *store, struct client *client)
{
    /* Closing is not enough while a forked child still has the descriptor. */
    events_remove(store->acceptor.events, client->fd);
    fd_close(&client->fd);
    session_end(&client->session);
    store->client_count--;
    store->in_transit -= client->memory;
    move_to(&store->dropped, client);
}

static void drop_and_log(struct store *store, struct client *client, enum drop_reason drop_reason,
                         const char *why)
{
    if (!store->logged[drop_reason])
        log_message("the store dropped a client at %s: %s", format_host(&client->peer).text, why);
    store->logged[drop_reason] = true;
    drop(store, client);
}

static void free_dropped(struct store *store)
{
    for (struct client *client = TAILQ_FIRST(&store->dropped), *next; client; client = next) {
        next = TAILQ_NEXT(client, in_list);
        free(client);
    }
    TAILQ_INIT(&store->dropped);
}

/* A client that has not taken its replies is not read from. */
static bool is_behind(const struct client *client)
{
    return client->session.outbox.length || client->session.paused;
}

static void watch(struct store *store, struct client *client)
{
    struct epoll_event event = {is_behind(client) ? EPOLLOUT : EPOLLIN, {.ptr = client}};
    uint32_t before = client->watched;

    client->watched = event.events;
    if (event.events != before &&
        epoll_ctl(store->acceptor.events, before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, client->fd,
                  &event) < 0) {
        acceptor_log_shortage(&store->acceptor, errno);
        drop(store, client);
    }
}

static void add_client(void *context, int connection, const union socket_address *peer)
{
    struct store *store = context;
    struct client *client = allocate(1, sizeof(*client));

    store->was_used = true;
    *client = (struct client){.session.shared_state = &store->shared_state,
                              .fd = connection,
                              .arrived = clock_now(),
                              .peer = *peer};
    store->client_count++;
    move_to(&store->silent, client);
    watch(store, client);
}

static bool drop_a_silent_client(void *context)
{
    struct store *store = context;
    struct client *oldest = TAILQ_FIRST(&store->silent);

    if (!oldest || clock_now() < oldest->arrived + GREETING_TIMEOUT)
        return false;
    drop(store, oldest);
    return true;
}

/* The one that holds the most goes, which need not be the one that came last. */
static void drop_hoarders(struct store *store)
{
    while (store->in_transit > IN_TRANSIT_MAX && !TAILQ_EMPTY(&store->greeted)) {
        struct client *most = TAILQ_FIRST(&store->greeted);
        for (struct client *client = most; client; client = TAILQ_NEXT(client, in_list))
            most = client->memory > most->memory ? client : most;
        drop_and_log(
            store, most, DROP_REASON_HOARDING,
            "unfinished requests and replies fill 1024 MiB, and it holds the most; send less at "
            "a time, or use --store=engine");
    }
}

/* These two tell whether the connection still stands. */
static bool receive(struct store *store, struct client *client)
{
    ssize_t got = recv(client->fd, store->scratch, sizeof(store->scratch), 0);

    if (got > 0)
        text_add_bytes(&client->session.inbox, store->scratch, (size_t)got);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

static bool transmit(struct client *client)
{
    struct outbox *outbox = &client->session.outbox;
    struct iovec pieces[PIECES];
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = outbox_peek(outbox, pieces, PIECES)};
    ssize_t sent = message.msg_iovlen ? sendmsg(client->fd, &message, MSG_NOSIGNAL) : 0;

    if (sent > 0)
        outbox_drop(outbox, (size_t)sent);
    return sent >= 0 || errno == EAGAIN || errno == EINTR;
}

static void answer(struct store *store, struct client *client)
{
    if (!transmit(client)) {
        drop(store, client);
        return;
    }
    store->in_transit -= client->memory;
    client->memory = session_memory(&client->session);
    store->in_transit += client->memory;
    watch(store, client);
    drop_hoarders(store);
}

static void serve_client(struct store *store, struct client *client)
{
    struct session *session = &client->session;
    struct error why;

    if (!is_behind(client) && !receive(store, client)) {
        drop(store, client);
    } else if (!session->outbox.length && session_advance(session, &why) < 0) {
        drop_and_log(store, client, session->drop_reason, why.text);
    } else {
        if (session->greeted && client->list == &store->silent)
            move_to(&store->greeted, client);
        answer(store, client);
    }
}

static void answer_woken(struct store *store)
{
    for (int i = 0; i < WAKES_A_TURN; i++) {
        struct session *woken = shared_state_take_woken(&store->shared_state);
        if (!woken)
            return;
        answer(store, (struct client *)woken);
    }
    flag_raise(store->more_to_wake);
}

/*
 * Waking up costs about as much as a request does, so a crowd's requests are given a moment to
 * gather. Clients that wait for each answer gain nothing from that, and are then seldom kept.
 */
static int take_events(struct store *store, struct epoll_event *events)
{
    bool gather = store->client_count >= CROWD && store->turns_until_gathering == 0;

    if (gather)
        (void)nanosleep(&(struct timespec){.tv_nsec = GATHER_NANOSECONDS}, NULL);
    int count = epoll_wait(store->acceptor.events, events, EVENTS_A_TURN, 0);
    if (count == EVENTS_A_TURN)
        store->turns_until_gathering = 1;
    else if (gather && count < WORTH_GATHERING)
        store->turns_until_gathering = TURNS_WITHOUT;
    else if (store->turns_until_gathering > 0)
        store->turns_until_gathering--;
    return count;
}

int store_serve(struct store *store, struct error *err)
{
    struct epoll_event events[EVENTS_A_TURN];
    int count = take_events(store, events);
    int result = 0;

    if (count < 0 && errno != EINTR)
        return fail(err, "the store cannot wait for its clients: %s", strerror(errno));
    for (int i = 0; i < count && result == 0; i++) {
        void *tag = events[i].data.ptr;
        if (tag == &store->acceptor)
            result = acceptor_serve(&store->acceptor, err);
        else if (tag == &store->more_to_wake)
            flag_lower(store->more_to_wake);
        else if (((struct client *)tag)->fd >= 0)
            serve_client(store, tag);
    }
    answer_woken(store);
    free_dropped(store);
    return result;
}

struct store *store_open(int listener, struct error *err)
{
    struct store *store = allocate(1, sizeof(*store));

    store->acceptor = (struct acceptor){.name = "the store",
                                        .context = store,
                                        .add_client = add_client,
                                        .make_room = drop_a_silent_client};
    store->more_to_wake = -1;
    shared_state_open(&store->shared_state, STORED_MAX);
    TAILQ_INIT(&store->silent);
    TAILQ_INIT(&store->greeted);
    TAILQ_INIT(&store->dropped);
    if (acceptor_open(&store->acceptor, err) < 0 ||
        acceptor_listen(&store->acceptor, listener, err) < 0 ||
        (store->more_to_wake = flag_open(err)) < 0 ||
        events_add(store->acceptor.events, store->more_to_wake, &store->more_to_wake, err) < 0) {
        store_close(store);
        return NULL;
    }
    return store;
}

int store_allow(struct store *store, const char *numeric_address, struct error *err)
{
    union socket_address address;

    if (!address_parse(numeric_address, 0, &address))
        return fail(err, "'%s' is not a numeric address", numeric_address);
    hosts_add(&store->acceptor.allowed, &address);
    return 0;
}

int store_events(const struct store *store)
{
    return store->acceptor.events;
}

bool store_was_used(const struct store *store)
{
    return store->was_used;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    while (!TAILQ_EMPTY(&store->silent))
        drop(store, TAILQ_FIRST(&store->silent));
    while (!TAILQ_EMPTY(&store->greeted))
        drop(store, TAILQ_FIRST(&store->greeted));
    free_dropped(store);
    shared_state_close(&store->shared_state);
    fd_close(&store->more_to_wake);
    acceptor_close(&store->acceptor);
    free(store);
}
