#include "keeper/head.h"

#include <string.h>
#include <unistd.h>

#include "control/referee.h"
#include "keeper/backlog.h"
#include "keeper/board.h"
#include "keeper/lifeline.h"
#include "keeper/roll.h"
#include "keeper/root.h"
#include "keeper/watchers.h"
#include "net/port.h"
#include "proto/routes.h"
#include "proto/traits.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"
#include "util/say.h"

enum { OWN_FILES = 32, SPARE_FILES = 256, SEND_PATIENCE = SECOND, STORE_NOTICE = MINUTE };

enum stage { FINDING_ROUTE, AWAITING_READY, RUNNING };

struct head {
    struct post *post;
    enum stage stage;
    struct lifeline lifeline;
    struct gate gate;
    struct roll roll;
    struct routes routes;
    int route; /* the one that the root listens on */
    struct root root;
    struct board board;

    struct store *store;
    struct strlist node_addresses;
    int64_t store_notice_at;

    struct referee *referee; /* once a watched job runs */
    struct watchers watchers;
    struct lines links; /* to the other nodes' keepers */
    bool renewing;      /* for a restart */
};

static int admit(void *context, int fd, const json_t *greeting, struct error *err)
{
    struct head *head = context;
    const struct watch_options *watch = head->post->settings->watch;
    const char *role = string_in(greeting, "role");
    char peer[INET6_ADDRSTRLEN];

    if (role && strcmp(role, "board") == 0)
        return board_admit(&head->board, fd, err);
    if (role && strcmp(role, "roll") == 0 && head->stage != RUNNING) {
        if (address_of_peer(fd, peer))
            strlist_add(&head->node_addresses, "%s", peer);
        return lines_add(&head->roll.lines, fd, err) ? 0 : -1;
    }
    if (role && strcmp(role, "link") == 0 && head->stage != RUNNING && watch) {
        struct line *link = lines_add(&head->links, fd, err);
        if (!link)
            return -1;
        link->number = (int)number_in(greeting, "number");
        return port_expect_life(fd, watch_link_timeout(watch), err);
    }
    fd_close(&fd);
    return 0;
}

static int open_store(struct head *head, struct error *err)
{
    if (!head->post->settings->store)
        return 0;
    store_close(head->store);
    head->store_notice_at = clock_now() + STORE_NOTICE;
    head->store = store_open(head->post->master_socket, err);
    for (size_t i = 0; head->store && i < head->node_addresses.count; i++) {
        if (store_allow(head->store, head->node_addresses.items[i], err) < 0)
            return -1;
    }
    return head->store ? strlist_check(&head->node_addresses, err) : -1;
}

static void mind_unused_store(struct head *head)
{
    if (clock_now() < head->store_notice_at)
        return;
    head->store_notice_at = NEVER;
    if (!store_was_used(head->store))
        say("no rank has connected to the store after a minute. A program that sets its own "
            "MASTER_PORT or tcp:// address waits for good; it needs --store=engine");
}

static void tell_all(void *context, json_t *message)
{
    struct head *head = context;

    lines_tell_all(&head->links, json_incref(message));
    watchers_tell(&head->watchers, message);
}

static json_t *receipt_for(const json_t *message)
{
    return json_pack("{si}", "heard", int_in(message, "rank"));
}

static void hear_watcher(void *context, json_t *message)
{
    struct head *head = context;

    if (json_object_get(message, "exited"))
        watchers_tell(&head->watchers, receipt_for(message));
    referee_hear(head->referee, message, clock_now());
}

static bool hear_link(void *context, struct line *link, json_t *message)
{
    struct head *head = context;

    if (json_object_get(message, "exited"))
        line_tell(link, receipt_for(message));
    referee_hear(head->referee, message, clock_now());
    return true;
}

static void lose_link(void *context, struct line *link, const char *why)
{
    struct head *head = context;

    referee_lose_node(head->referee, link->number, why, clock_now());
}

static int settle_route(struct head *head, struct error *err)
{
    const struct roll_round round = head->roll.round;

    if (round.last_route >= head->routes.count)
        return fail(err, "a node names an address that was not offered");
    if (round.first_route != round.last_route || json_object_get(head->roll.findings, "fault")) {
        roll_answer(&head->roll, json_pack("{sisi}", "retry_from", round.last_route, "because_of",
                                           round.last_route_node));
        return 0;
    }
    if (round.last_route != head->route) {
        head->route = round.last_route;
        if (root_start(&head->root, &head->routes.items[head->route], err) < 0)
            return -1;
    }
    /* The id of the best route goes to rank 0, and from there through the fence. */
    if (head->route > 0 && !head->root.answer)
        return 0;
    roll_answer(&head->roll,
                json_pack("{s{sssbsO?}}", "settled", "address",
                          head->routes.items[head->route].number, "astray", round.astray, "nccl",
                          head->route ? head->root.answer : NULL));
    head->stage = AWAITING_READY;
    return 0;
}

static int release_job(struct head *head, struct error *err)
{
    const struct keeper_settings *settings = head->post->settings;
    json_t *findings = head->roll.findings;

    if (traits_judge(findings, settings->strict, err) < 0)
        return -1;
    if (settings->watch && !json_object_get(findings, "fault")) {
        const struct referee_rules rules = {settings->watch, settings->grace,
                                            settings->resume_marker, tell_all, head};
        head->referee = referee_open(&rules, json_object_get(head->post->brief, "job"),
                                     json_object_get(findings, "rows"), err);
        if (!head->referee)
            return -1;
        (void)json_object_del(findings, "rows");
    }
    for (size_t i = 0; i < json_array_size(head->roll.addresses); i++) {
        const char *number =
            json_string_value(json_array_get(json_array_get(head->roll.addresses, i), 0));
        if (number)
            strlist_add(&head->node_addresses, "%s", number);
    }
    if (open_store(head, err) < 0)
        return -1;
    roll_answer(&head->roll, json_object());
    if (!head->roll.failed) {
        roll_close(&head->roll);
        head->stage = RUNNING;
    }
    return 0;
}

/* A restarted job gets a fresh store, board and id: the old ones hold keys that it would reuse. */
static int renew(struct head *head, struct error *err)
{
    if (!head->renewing) {
        head->renewing = true;
        board_close(&head->board);
        if (board_open(&head->board, err) < 0 || open_store(head, err) < 0 ||
            root_start(&head->root, &head->routes.items[head->route], err) < 0)
            return -1;
    }
    if (head->root.answer) {
        head->renewing = false;
        referee_restart(head->referee, head->root.answer, clock_now());
    }
    return 0;
}

/* Does what the last events have made due. */
static int advance(struct head *head, struct error *err)
{
    struct channel *to_rank = &head->post->to_rank;
    struct error gone;

    if (roll_is_complete(&head->roll) &&
        (head->stage == FINDING_ROUTE ? settle_route(head, err) : release_job(head, err)) < 0)
        return -1;
    if (to_rank->fd >= 0 && head->root.answer) {
        /* Rank 0 notices the closed channel, if it is still there to notice. */
        (void)channel_send(to_rank, json_incref(head->root.answer), clock_now() + SEND_PATIENCE,
                           &gone);
        channel_close(to_rank);
    }
    mind_unused_store(head);
    if (!head->referee)
        return 0;
    referee_tick(head->referee, clock_now());
    head->renewing &= referee_wants_restart(head->referee);
    return referee_wants_restart(head->referee) ? renew(head, err) : 0;
}

static int serve_once(struct head *head, struct error *err)
{
    enum { LIFELINE, GATE, ROLL, ROOT, BOARD, STORE, LINKS, WATCHERS, STDERR, SOURCES };
    bool watching = head->referee != NULL;
    struct pollfd fds[SOURCES] = {
        [LIFELINE].fd = head->lifeline.fd,
        [GATE].fd = head->gate.events,
        [ROLL].fd = head->roll.lines.events,
        [ROOT].fd = head->root.channel.fd,
        [BOARD].fd = head->board.lines.events,
        [STORE].fd = head->store ? store_events(head->store) : -1,
        [LINKS].fd = watching ? head->links.events : -1,
        [WATCHERS].fd = watching ? head->watchers.events : -1,
        [STDERR].fd = backlog_is_waiting() ? STDERR_FILENO : -1,
    };
    int64_t wake = earlier(lifeline_next_look(&head->lifeline), head->store_notice_at);

    if (watching)
        wake = earlier(wake, earlier(referee_next_tick(head->referee), head->watchers.kill_at));
    for (int i = 0; i < SOURCES; i++)
        fds[i].events = i == STDERR ? POLLOUT : POLLIN;
    if (poll_until(fds, SOURCES, wake, err) < 0 ||
        (fds[GATE].revents && gate_serve(&head->gate, admit, head, err) < 0) ||
        (fds[ROLL].revents && roll_serve(&head->roll, err) < 0) ||
        (fds[ROOT].revents && root_serve(&head->root, err) < 0) ||
        (fds[BOARD].revents && board_serve(&head->board, err) < 0) ||
        (fds[STORE].revents && store_serve(head->store, err) < 0) ||
        (fds[LINKS].revents &&
         lines_serve(&head->links, &(struct lines_listener){hear_link, lose_link, head}, err) <
             0) ||
        (fds[WATCHERS].revents && watchers_serve(&head->watchers, hear_watcher, head, err) < 0))
        return -1;
    if (fds[STDERR].revents)
        backlog_write();
    watchers_mind_the_time(&head->watchers);
    return advance(head, err);
}

static int open_all(struct head *head, struct error *err)
{
    struct post *post = head->post;
    const struct keeper_settings *settings = post->settings;
    json_t *processes, *routes, *libraries, *env;
    int nodes, ranks;

    if (backlog_open(err) < 0 ||
        message_unpack(post->brief, err, "{sisisosososo}", "nodes", &nodes, "ranks", &ranks,
                       "processes", &processes, "routes", &routes, "libraries", &libraries, "env",
                       &env) < 0 ||
        routes_unpack(routes, &head->routes, err) < 0 ||
        message_to_strlist(libraries, &head->root.libraries, err) < 0 ||
        message_to_strlist(env, &head->root.env, err) < 0 ||
        root_start(&head->root, &head->routes.items[0], err) < 0)
        return -1;
    lifeline_open(&head->lifeline, processes);
    long watchers = settings->watch ? (long)json_array_size(processes) : 0;
    /* A node has a line for the roll, and one more to prove NCCL's route or as its link. */
    if (fd_raise_limit(2L * nodes + (settings->store ? ranks : 0) + later(watchers, SPARE_FILES) +
                           OWN_FILES,
                       err) < 0 ||
        gate_open(&head->gate, post->control_listener, post->secret, ranks + nodes, err) < 0 ||
        roll_open(&head->roll, nodes, err) < 0 || board_open(&head->board, err) < 0 ||
        (settings->store && port_serve(post->master_socket, err) < 0))
        return -1;
    if (!settings->watch)
        return 0;
    if (lines_open(&head->links, err) < 0)
        return -1;
    return watchers_open(&head->watchers, post->watchers_listener, post->secret, err);
}

int head_serve(struct post *post, struct error *err)
{
    struct head head = {
        .post = post,
        .lifeline.fd = -1,
        .gate = GATE_CLOSED,
        .roll = ROLL_CLOSED,
        .root = ROOT_CLOSED,
        .board = BOARD_CLOSED,
        .store_notice_at = NEVER,
        .watchers = WATCHERS_CLOSED,
        .links = LINES_CLOSED,
    };
    int result = open_all(&head, err) < 0 ? -1 : advance(&head, err);

    while (result == 0 &&
           (lifeline_holds(&head.lifeline) || (head.referee && !referee_is_done(head.referee))))
        result = serve_once(&head, err);
    referee_close(head.referee);
    lines_close(&head.links);
    watchers_close(&head.watchers);
    store_close(head.store);
    strlist_free(&head.node_addresses);
    board_close(&head.board);
    root_close(&head.root);
    roll_close(&head.roll);
    gate_close(&head.gate);
    lifeline_close(&head.lifeline);
    backlog_close();
    return result;
}
