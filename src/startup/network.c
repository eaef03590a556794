#include "startup/network.h"

#include <string.h>

#include "proto/contact.h"
#include "proto/diagnostics.h"
#include "startup/rendezvous_client.h"
#include "startup/route.h"
#include "util/log.h"

#define ROUTE_ADVICE                                                                               \
    "check for a firewall between the nodes, or choose a network that all share with --interface"

/* NULL unless it comes from a file. That is there for all jobs, also those that use no NCCL. */
static const char *ifname_of_conf(struct start *start)
{
    const char *ifname = env_get(start_nccl_settings(start), "NCCL_SOCKET_IFNAME");

    return env_get(&start->env, "NCCL_SOCKET_IFNAME") ? NULL : ifname;
}

static const struct address *nccl_choice(struct start *start, const struct addresses *own)
{
    const struct strlist *settings = start_nccl_settings(start);

    return addresses_nccl_choice(own, env_get(settings, "NCCL_SOCKET_IFNAME"),
                                 env_get(settings, "NCCL_SOCKET_FAMILY"));
}

static struct address_wish users_wish(struct start *start, bool one_node)
{
    struct address_wish wish = {.one_node = one_node};

    /* Settings for the compute nodes' networks say nothing about a login node's. */
    if (!wish.one_node || !launch_is_offline(start->launch, start->options)) {
        wish.interface = start->options->interface;
        wish.nccl_ifname = env_get(start_nccl_settings(start), "NCCL_SOCKET_IFNAME");
        wish.only_prefers = ifname_of_conf(start) != NULL;
    }
    return wish;
}

json_t *network_offer(struct start *start, const struct identity *identity,
                      const struct keeper *keeper, struct error *err)
{
    struct address_wish wish =
        users_wish(start, identity->local_size == identity->size || identity->is_one_machine);
    struct addresses own;
    struct routes routes;

    if (addresses_list(&own, err) < 0)
        return NULL;
    if (!wish.one_node)
        addresses_resolve_host_name(&own);
    else if (wish.only_prefers)
        wish.nccl_ifname = NULL;
    routes.count = addresses_choose(&own, &wish, routes.items, err);
    /* One node needs no network, and its engine may need no NCCL. */
    if (routes.count < 0 && wish.one_node && !wish.interface) {
        start_warn(start, "%s", err->text);
        wish.nccl_ifname = NULL;
        routes.count = addresses_choose(&own, &wish, routes.items, err);
    }
    if (routes.count < 0)
        return NULL;
    const struct address *of_nccl = nccl_choice(start, &own);
    int nccl_route = of_nccl ? routes_find(&routes, of_nccl->number) : -1;
    return contact_pack(
        &(struct contact){routes, nccl_route, keeper->control_port, keeper->secret});
}

static void check_nccl_setting(struct start *start, const struct layout *layout,
                               const struct addresses *own)
{
    struct address_wish wish = users_wish(start, layout->nodes == 1 || layout->is_one_machine);
    struct address ignored[ROUTES_MAX];
    struct error fault;

    /* Rank 0 has done so for its own node. */
    if (layout->own_node > 0 && addresses_choose(own, &wish, ignored, &fault) < 0)
        start_fault(start, &fault);
    if (!wish.only_prefers || wish.interface)
        return;
    wish.only_prefers = false;
    if (addresses_choose(own, &wish, ignored, &fault) < 0)
        start_warn(start,
                   NOTE_PREFIX
                   "NCCL_SOCKET_IFNAME=%s in nccl.conf matches no usable address, so NCCL "
                   "would fail; correct it, or name a network with --interface",
                   wish.nccl_ifname);
}

static void check_gloo_setting(struct start *start, const struct layout *layout,
                               const struct addresses *own)
{
    struct strlist names = {0};

    strlist_add_split(&names, env_get(&start->env, "GLOO_SOCKET_IFNAME"), ',');
    for (size_t i = 0; i < names.count; i++) {
        const struct address *first = addresses_find(own, names.items[i]);
        if (first && address_is_loopback(first->number) && layout->nodes > 1 &&
            !layout->is_one_machine)
            start_warn(start,
                       NOTE_PREFIX "with your GLOO_SOCKET_IFNAME, gloo listens at %s, which no "
                                   "other node reaches; unset it",
                       first->number);
        if (names.items[i][0] && (!first || first->is_idle))
            start_warn(start,
                       "GLOO_SOCKET_IFNAME names %s, which is not up here, so gloo would fail; "
                       "unset it, and each node gets its own interface",
                       names.items[i]);
    }
    strlist_free(&names);
}

/* NCCL's ranks meet on the interface that each node picks for itself, so those must be joined. */
static bool nccl_picks_route(struct start *start, const struct addresses *own,
                             const struct address *route)
{
    const struct address *choice = nccl_choice(start, own);
    struct address toward;
    struct error no_route;

    return choice && address_toward(route->number, &toward, &no_route) == 0 &&
           strcmp(toward.interface, choice->interface) == 0 &&
           address_is_ipv6(choice->number) == address_is_ipv6(route->number);
}

static int fail_to_reach(const struct start *start, const struct layout *layout,
                         const struct search *search, struct error *err)
{
    struct text tried = {0};

    route_describe_failures(search, 0, search->routes.count, &tried);
    error_set(
        err, STATUS_DEADLINE,
        "cannot reach the keeper on %s, port %d, at %s. Unless rank 0 has died, " ROUTE_ADVICE,
        layout->hosts.items[0], search->port, text_view(&tried));
    text_free(&tried);
    /* A setting that matches nothing here is the likelier cause. */
    if (start->fault.status)
        *err = start->fault;
    deadline_take_turn(layout->own_node);
    return -1;
}

/* Diagnostics for a node that reaches the head, but at none of the routes that are left. */
static json_t *diagnose_split(const struct peers *peers, const struct search *search, int from,
                              size_t other_node)
{
    const struct strlist *hosts = &peers->layout.hosts;
    json_t *diagnostics = json_object();
    struct text tried = {0}, better = {0};
    struct error fault;

    route_describe_failures(search, from, search->routes.count, &tried);
    for (int i = 0; i < from; i++)
        text_add(&better, "%s%s", i ? ", " : "", search->routes.items[i].number);
    error_set(&fault, STATUS_DEADLINE,
              "no network joins all nodes. This one cannot reach rank 0 at %s, and %s is one that "
              "rules out %s; " ROUTE_ADVICE,
              text_view(&tried), other_node < hosts->count ? hosts->items[other_node] : "?",
              text_view(&better));
    text_free(&tried);
    text_free(&better);
    diagnostics_add_fault(diagnostics, peers->group.self->host, peers->group.self->rank, &fault);
    return diagnostics;
}

/* Keeps the connection on the best route, and begins the first report. */
static int connect_to_head(const struct start *start, struct peers *peers, struct search *search,
                           const struct addresses *own, struct rendezvous_message *report,
                           struct error *err)
{
    int route = route_find(search, 0, err);
    struct routes *addresses = &report->report.addresses;
    struct error none;

    if (route < 0)
        return route == ROUTE_NONE ? fail_to_reach(start, &peers->layout, search, err) : -1;
    peers->head = search->probes[route].channel;
    search->probes[route].channel = channel_on(-1);
    (void)format_into(peers->head_name, sizeof(peers->head_name), "the keeper on %s (%s port %d)",
                      peers->layout.hosts.items[0], search->routes.items[route].number,
                      search->port);
    report->report.route = route;
    /* The store admits a node at any of its addresses. */
    if (start->options->store == STORE_RANKUP)
        addresses->count = (int)later(
            addresses_choose(own, &(struct address_wish){0}, addresses->items, &none), 0);
    return 0;
}

/* Makes the next report, after the head has ruled out some routes. */
static int try_again(const struct peers *peers, struct search *search,
                     const struct rendezvous_message *answer, struct rendezvous_message *report,
                     struct error *err)
{
    int from = (int)earlier(answer->retry.from_route, search->routes.count);
    int route = route_find(search, from, err);

    *report = (struct rendezvous_message){RENDEZVOUS_REPORT, .report.route = route < 0 ? 0 : route};
    if (route == ROUTE_NONE)
        report->diagnostics = diagnose_split(peers, search, from, (size_t)answer->retry.because_of);
    return route == -1 ? -1 : 0;
}

static int run_rounds(const struct start *start, struct peers *peers, struct search *search,
                      const struct addresses *own, struct rendezvous_message *answer,
                      struct error *err)
{
    struct rendezvous_message report = {.type = RENDEZVOUS_REPORT};
    int nccl = search->nccl_route;

    if (connect_to_head(start, peers, search, own, &report, err) < 0)
        return -1;
    /* Each round rules out at least one route. */
    for (int round = 0; round <= ROUTES_MAX; round++) {
        report.report.nccl_needs_interface =
            peers->layout.nodes > 1 && !peers->layout.is_one_machine &&
            (nccl < 0 || search->probes[nccl].state != PROBE_PROVEN);
        if (rendezvous_round(peers, &report, answer, err) < 0 ||
            diagnostics_check(answer->diagnostics, err) < 0)
            return -1;
        if (answer->type == RENDEZVOUS_SETTLED)
            return 0;
        if (try_again(peers, search, answer, &report, err) < 0)
            return -1;
    }
    return fail(err, "the nodes do not settle on an address; use --interface");
}

/* is_first is of this node's end. If it is not, the better addresses may never have been meant. */
static void warn_of_detours(struct start *start, const struct search *search, int settled,
                            bool is_first)
{
    int nccl = search->nccl_route;
    bool of_conf = ifname_of_conf(start) && !start->options->interface;

    for (int i = 0; i < settled; i++) {
        const struct probe *probe = &search->probes[i];
        if (probe->state == PROBE_FAILED && !probe->is_own)
            start_warn(start,
                       "%scannot reach rank 0 at %s (%s): %s; the job meets on another network. "
                       "Mend this one, or name that with --interface",
                       of_conf || !is_first ? NOTE_PREFIX : "", search->routes.items[i].number,
                       search->routes.items[i].interface, probe->why);
    }
    if (nccl >= 0 && search->probes[nccl].state == PROBE_FAILED &&
        env_get(&start->env, "NCCL_SOCKET_IFNAME"))
        start_warn(start,
                   "with your NCCL_SOCKET_IFNAME, NCCL meets at %s (%s), which is out of reach, so "
                   "it would hang; unset the variable",
                   search->routes.items[nccl].number, search->routes.items[nccl].interface);
    else if (nccl >= 0 && search->probes[nccl].state == PROBE_FAILED && of_conf)
        start_warn(start,
                   NOTE_PREFIX
                   "with nccl.conf's NCCL_SOCKET_IFNAME, NCCL meets at %s (%s), which is out of "
                   "reach, so it would hang; name another network with --interface",
                   search->routes.items[nccl].number, search->routes.items[nccl].interface);
}

/* The texts hold no address of the node's own, so that those of all nodes merge. */
static void note_own_end(struct start *start, const struct addresses *own,
                         const struct address *end)
{
    const struct address *of_nccl = nccl_choice(start, own);

    if (end->hidden_from_nccl)
        start_warn(
            start,
            NOTE_PREFIX "NCCL cannot use this node's address on %s, since it takes only the "
                        "first address of a device that is up. %sFor NCCL across nodes, have the "
                        "address moved to a dummy device of its own",
            end->interface,
            end->hidden_from_gloo ? "gloo works if the host's name resolves to that address. "
                                  : "");
    else if (!addresses_is_first(own, end))
        start_warn(
            start,
            NOTE_PREFIX
            "NCCL and gloo take the first address of %s, and the job meets on another of its "
            "subnets; if they hang, have that address moved to a dummy device of its own",
            end->interface);
    else if (start->options->interface && ifname_of_conf(start) && of_nccl &&
             strcmp(of_nccl->interface, end->interface) != 0)
        start_warn(start, NOTE_PREFIX "--interface overrides NCCL_SOCKET_IFNAME=%s in nccl.conf",
                   ifname_of_conf(start));
}

int network_settle(struct start *start, struct peers *peers, json_t *offer,
                   struct rendezvous_message *answer, struct error *err)
{
    const struct layout *layout = &peers->layout;
    struct contact contact;
    struct addresses own;
    struct address end;
    struct error reported_later;

    if (contact_parse(offer, layout->hosts.items[0], &contact, err) < 0) {
        deadline_take_turn(layout->own_node);
        return -1;
    }
    if (addresses_list(&own, err) < 0)
        return -1;
    check_nccl_setting(start, layout, &own);
    check_gloo_setting(start, layout, &own);
    bool tries_nccl_route =
        layout->nodes > 1 && contact.nccl_route >= 0 &&
        nccl_picks_route(start, &own, &contact.routes.items[contact.nccl_route]);
    struct search search = {
        &peers->group,  contact.routes,   contact.port,
        contact.secret, layout->own_node, .nccl_route = tries_nccl_route ? contact.nccl_route : -1};
    route_begin(&search, &own);
    int result = run_rounds(start, peers, &search, &own, answer, err);
    if (result == 0 && address_toward(answer->settled.address, &end, &reported_later) == 0) {
        warn_of_detours(start, &search, routes_find(&search.routes, answer->settled.address),
                        addresses_is_first(&own, &end));
        if (layout->nodes > 1 && !layout->is_one_machine)
            note_own_end(start, &own, &end);
    }
    route_end(&search);
    return result;
}
