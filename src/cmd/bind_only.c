#include "cmd/bind_only.h"

#include "proto/diagnostics.h"
#include "startup/membership.h"
#include "startup/summary.h"
#include "startup/watchdog.h"
#include "util/log.h"

/* Under --multi-prog or a wrapper, some tasks may never run rankup. */
enum { NODE_GROUP_TIMEOUT = 5 * SECOND };

int bind_only_meet(struct start *start, struct peers *peers, struct identity *identity,
                   struct node_plan *plan, struct error *err)
{
    struct node_group *group = &peers->group;

    deadline_init(&start->deadline, earlier(start->options->start_timeout, NODE_GROUP_TIMEOUT));
    if (membership_join(start, identity, err) < 0 ||
        node_meet(start, peers, identity, NULL, plan, err) < 0)
        return -1;
    if (start->fault.status) {
        *err = start->fault;
        return -1;
    }
    json_t *messages =
        node_group_gather(group, json_incref(start->diagnostics), "to bind itself", err);
    json_t *of_node = messages ? diagnostics_merge_all(messages, err) : NULL;
    if (!of_node || !(of_node = node_group_broadcast(group, of_node, err)))
        return -1;
    summary_log(start, identity, plan, NULL, of_node);
    return 0;
}

void bind_only_warn(const struct start *start, const struct error *reason)
{
    if (start->options->verbosity == VERBOSITY_SILENT || !start_speaks_first(start, "unbound"))
        return;
    log_message("warning: running unbound: %s", reason->text);
    /* The claim ends with exec, and the node's other ranks are about to fail in the same way. */
    if (start->launch->tasks != 1)
        sleep_until(clock_now() + TERM_DELAY);
}
