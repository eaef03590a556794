/* The job's network: what rank 0 offers, and how the leaders settle on what all of them reach. */
#include <string.h>

#include "engine/nccl_conf.h"
#include "proto/contact.h"
#include "proto/diagnostics.h"
#include "startup/route.h"
#include "startup/start.h"
#include "util/log.h"

#define ROUTE_ADVICE                                                                               \
    "check for a firewall between the nodes, or choose a network that all share with --interface"

const struct strlist *network_nccl_settings(struct start *start)
{
    struct strlist notes = {0};

    if (start->has_nccl_settings)
        return &start->nccl_settings;
    deadline_block(&start->deadline, "the file system to show nccl.conf", FILE_ADVICE);
    nccl_conf_read(&start->env, &start->nccl_settings, &notes);
    deadline_unblock(&start->deadline);
    start->has_nccl_settings = true;
    notes.failed |= start->nccl_settings.failed;
    start_warn_all(start, &notes);
    return &start->nccl_settings;
}

/* NULL unless it comes from a file. That is there for all jobs, also those that use no NCCL. */
static const char *ifname_of_conf(struct start *start)
{
    const char *ifname = env_get(network_nccl_settings(start), "NCCL_SOCKET_IFNAME");

    return env_get(&start->env, "NCCL_SOCKET_IFNAME") ? NULL : ifname;
}

static const struct address *nccl_choice(struct start *start, const struct addresses *own)
{
    const struct strlist *settings = network_nccl_settings(start);

    return addresses_nccl_choice(own, env_get(settings, "NCCL_SOCKET_IFNAME"),
                                 env_get(settings, "NCCL_SOCKET_FAMILY"));
}

static struct address_wish users_wish(struct start *start)
{
    struct address_wish wish = {.one_node = start->job.local_size == start->job.size};

    /* Settings for the compute nodes' networks say nothing about a login node's. */
    if (!wish.one_node || !launch_is_offline(start->launch, start->options)) {
        wish.interface = start->options->interface;
        wish.nccl_ifname = env_get(network_nccl_settings(start), "NCCL_SOCKET_IFNAME");
        wish.only_prefers = ifname_of_conf(start) != NULL;
    }
    return wish;
}

int network_list_routes(struct start *start, struct error *err)
{
    struct address_wish wish = users_wish(start);
    struct addresses own;
    struct routes routes;

    if (addresses_list(&own, err) < 0)
        return -1;
    if (!wish.one_node)
        addresses_resolve_host_name(&own);
    else if (wish.only_prefers)
        wish.nccl_ifname = NULL;
    routes.count = addresses_choose(&own, &wish, routes.items, err);
    /* One node needs no network, and its engine may need no NCCL. */
    if (routes.count < 0 && wish.one_node && !wish.interface) {
        start_warn(start, err->text);
        wish.nccl_ifname = NULL;
        routes.count = addresses_choose(&own, &wish, routes.items, err);
    }
    if (routes.count < 0)
        return -1;
    const struct address *of_nccl = nccl_choice(start, &own);
    start->contact =
        contact_pack(&(struct contact){routes, of_nccl ? routes_find(&routes, of_nccl->number) : -1,
                                       start->keeper.control_port, start->keeper.secret});
    return 0;
}

static void check_nccl_setting(struct start *start, const struct addresses *own)
{
    struct address_wish wish = users_wish(start);
    struct address ignored[ROUTES_MAX];
    struct error fault;

    /* Rank 0 has done so for its own node. */
    if (start->rank_info.node_rank > 0 && addresses_choose(own, &wish, ignored, &fault) < 0)
        start_fault(start, &fault);
    if (!wish.only_prefers || wish.interface)
        return;
    wish.only_prefers = false;
    if (addresses_choose(own, &wish, ignored, &fault) < 0) {
        error_set(&fault, STATUS_FAILED,
                  NOTE_PREFIX
                  "NCCL_SOCKET_IFNAME=%s in nccl.conf matches no usable address, so NCCL "
                  "would fail; correct it, or name a network with --interface",
                  wish.nccl_ifname);
        start_warn(start, fault.text);
    }
}

static void check_gloo_setting(struct start *start, const struct addresses *own)
{
    struct strlist names = {0}, warnings = {0};

    strlist_add_split(&names, env_get(&start->env, "GLOO_SOCKET_IFNAME"), ',');
    for (size_t i = 0; i < names.count; i++) {
        const struct address *first = addresses_find(own, names.items[i]);
        if (first && address_is_loopback(first->number) && start->rank_info.nodes > 1)
            strlist_add(&warnings,
                        NOTE_PREFIX "with your GLOO_SOCKET_IFNAME, gloo listens at %s, which no "
                                    "other node reaches; unset it",
                        first->number);
        if (names.items[i][0] && (!first || first->is_idle))
            strlist_add(&warnings,
                        "GLOO_SOCKET_IFNAME names %s, which is not up here, so gloo would fail; "
                        "unset it, and each node gets its own interface",
                        names.items[i]);
    }
    start_warn_all(start, &warnings);
    strlist_free(&names);
}

static int read_contact(struct start *start, struct search *search, struct error *err)
{
    struct contact contact;

    if (contact_parse(start->contact, start->layout.hosts.items[0], &contact, err) < 0) {
        rendezvous_take_turn(start);
        return -1;
    }
    search->routes = contact.routes;
    search->nccl_route = contact.nccl_route;
    search->port = contact.port;
    search->secret = contact.secret;
    if (!search->routes.count || strlen(search->secret) != SECRET_LENGTH ||
        search->nccl_route >= search->routes.count)
        return fail(err, "rank 0's record makes no sense; use one rankup on all nodes");
    return 0;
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

static int fail_to_reach(struct start *start, const struct search *search, struct error *err)
{
    struct text tried = {0};

    route_describe_failures(search, 0, search->routes.count, &tried);
    error_set(
        err, STATUS_DEADLINE,
        "cannot reach the keeper on %s, port %d, at %s. Unless rank 0 has died, " ROUTE_ADVICE,
        start->layout.hosts.items[0], search->port, text_view(&tried));
    text_free(&tried);
    /* A setting that matches nothing here is the likelier cause. */
    if (start->fault.status)
        *err = start->fault;
    rendezvous_take_turn(start);
    return -1;
}

/* For a node that reaches the keeper, but not where the others do. */
static json_t *diagnostics_of_no_common_route(const struct start *start,
                                              const struct search *search,
                                              const struct rendezvous_message *answer,
                                              struct error *err)
{
    int from = (int)earlier(answer->retry.from_route, search->routes.count);
    size_t other = (size_t)answer->retry.because_of;
    json_t *diagnostics = allocated(json_object(), err);
    struct text tried = {0}, better = {0};
    struct error fault;

    route_describe_failures(search, from, search->routes.count, &tried);
    for (int i = 0; i < from; i++)
        text_add(&better, "%s%s", i ? ", " : "", search->routes.items[i].number);
    error_set(&fault, STATUS_DEADLINE,
              "no network joins all nodes. This one cannot reach rank 0 at %s, and %s is one that "
              "rules out %s; " ROUTE_ADVICE,
              text_view(&tried),
              other < start->layout.hosts.count ? start->layout.hosts.items[other] : "?",
              text_view(&better));
    text_free(&tried);
    text_free(&better);
    if (diagnostics &&
        diagnostics_add_fault(diagnostics, start->job.host, start->job.rank, &fault, err) < 0) {
        json_decref(diagnostics);
        return NULL;
    }
    return diagnostics;
}

/* The store admits a node at any of its addresses. */
static struct routes list_own_addresses(const struct start *start, const struct addresses *own)
{
    struct routes usable = {.count = 0};
    struct error none;

    if (start->options->store == STORE_RANKUP)
        usable.count = addresses_choose(own, &(struct address_wish){0}, usable.items, &none);
    usable.count = usable.count < 0 ? 0 : usable.count;
    return usable;
}

/* One round of the rendezvous, after that answer of the keeper's. */
static json_t *propose(struct start *start, struct search *search, const struct addresses *own,
                       bool first, struct rendezvous_message *answer, struct error *err)
{
    int from = (int)earlier(first ? 0 : answer->retry.from_route, search->routes.count);
    int route = route_find(search, from, err);

    if (route == -1 || (route == ROUTE_NONE && first && fail_to_reach(start, search, err) < 0))
        return NULL;
    if (first) {
        start->to_keeper = search->probes[route].channel;
        search->probes[route].channel = channel_on(-1);
        (void)format_into(start->keeper_name, sizeof(start->keeper_name),
                          "the keeper on %s (%s port %d)", start->layout.hosts.items[0],
                          search->routes.items[route].number, search->port);
    }
    bool astray =
        start->rank_info.nodes > 1 &&
        (search->nccl_route < 0 || search->probes[search->nccl_route].state != PROBE_PROVEN);
    json_t *diagnostics =
        route == ROUTE_NONE ? diagnostics_of_no_common_route(start, search, answer, err) : NULL;
    const struct rendezvous_message report = {
        RENDEZVOUS_REPORT, diagnostics,
        .report = {.route = route == ROUTE_NONE ? 0 : route,
                   .nccl_needs_interface = astray,
                   .addresses =
                       first ? list_own_addresses(start, own) : (struct routes){.count = 0}}};
    json_t *storage = rendezvous_round(start, report, answer, err);
    json_decref(diagnostics);
    return storage;
}

/* is_first is of this node's end. Where it is not, the better addresses may never have been meant.
 */
static void warn_of_detours(struct start *start, const struct search *search, int settled,
                            bool is_first)
{
    struct strlist warnings = {0};
    int nccl = search->nccl_route;
    bool of_conf = ifname_of_conf(start) && !start->options->interface;

    for (int i = 0; i < settled; i++) {
        const struct probe *probe = &search->probes[i];
        if (probe->state == PROBE_FAILED && !probe->is_own)
            strlist_add(&warnings,
                        "%scannot reach rank 0 at %s (%s): %s; the job meets on another network. "
                        "Mend this one, or name that with --interface",
                        of_conf || !is_first ? NOTE_PREFIX : "", search->routes.items[i].number,
                        search->routes.items[i].interface, probe->why);
    }
    if (nccl >= 0 && search->probes[nccl].state == PROBE_FAILED &&
        env_get(&start->env, "NCCL_SOCKET_IFNAME"))
        strlist_add(
            &warnings,
            "with your NCCL_SOCKET_IFNAME, NCCL meets at %s (%s), which is out of reach, so "
            "it would hang; unset the variable",
            search->routes.items[nccl].number, search->routes.items[nccl].interface);
    else if (nccl >= 0 && search->probes[nccl].state == PROBE_FAILED && of_conf)
        strlist_add(&warnings,
                    NOTE_PREFIX
                    "with nccl.conf's NCCL_SOCKET_IFNAME, NCCL meets at %s (%s), which is out of "
                    "reach, so it would hang; name another network with --interface",
                    search->routes.items[nccl].number, search->routes.items[nccl].interface);
    start_warn_all(start, &warnings);
}

/* The texts hold no address of the node's own, so that those of all nodes merge. */
static void note_own_end(struct start *start, const struct addresses *own,
                         const struct address *end)
{
    struct strlist notes = {0};
    const struct address *of_nccl = nccl_choice(start, own);

    if (end->hidden_from_nccl)
        strlist_add(
            &notes,
            NOTE_PREFIX "NCCL cannot use this node's address on %s, since it takes only the "
                        "first address of a device that is up. %sFor NCCL across nodes, have the "
                        "address moved to a dummy device of its own",
            end->interface,
            end->hidden_from_gloo ? "gloo works if the host's name resolves to that address. "
                                  : "");
    else if (!addresses_is_first(own, end))
        strlist_add(
            &notes,
            NOTE_PREFIX
            "NCCL and gloo take the first address of %s, and the job meets on another of its "
            "subnets; if they hang, have that address moved to a dummy device of its own",
            end->interface);
    else if (start->options->interface && ifname_of_conf(start) && of_nccl &&
             strcmp(of_nccl->interface, end->interface) != 0)
        strlist_add(&notes, NOTE_PREFIX "--interface overrides NCCL_SOCKET_IFNAME=%s in nccl.conf",
                    ifname_of_conf(start));
    start_warn_all(start, &notes);
}

int network_settle(struct start *start, struct error *err)
{
    struct search search = {.node_group = &start->node_group, .node = start->rank_info.node_rank};
    struct addresses own;
    struct rendezvous_message answer;
    const char *master = NULL;

    if (read_contact(start, &search, err) < 0 || addresses_list(&own, err) < 0)
        return -1;
    check_nccl_setting(start, &own);
    check_gloo_setting(start, &own);
    if (start->rank_info.nodes == 1 ||
        (search.nccl_route >= 0 &&
         !nccl_picks_route(start, &own, &search.routes.items[search.nccl_route])))
        search.nccl_route = -1;
    route_begin(&search, &own);
    /* Each round rules out at least one route. */
    for (int round = 0; round <= ROUTES_MAX && !master; round++) {
        json_decref(start->settled_storage);
        start->settled_storage = propose(start, &search, &own, round == 0, &answer, err);
        if (!start->settled_storage || diagnostics_check(answer.diagnostics, err) < 0)
            break;
        if (answer.type == RENDEZVOUS_SETTLED) {
            start->settled = answer.settled;
            master = answer.settled.address;
        }
        error_set(err, STATUS_FAILED, "the nodes do not settle on an address; use --interface");
    }
    struct address end;
    struct error told_later;
    if (master && address_toward(master, &end, &told_later) == 0) {
        warn_of_detours(start, &search, routes_find(&search.routes, master),
                        addresses_is_first(&own, &end));
        if (start->rank_info.nodes > 1)
            note_own_end(start, &own, &end);
    }
    route_end(&search);
    return master ? 0 : -1;
}
