#include "startup/start.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "bootstrap/backends.h"
#include "engine/environment.h"
#include "engine/launchers.h"
#include "engine/nccl_conf.h"
#include "net/local.h"
#include "proto/diagnostics.h"
#include "util/log.h"
#include "util/memory.h"

void start_init(struct start *start, bool node_only)
{
    const struct options *options = start->options;

    start->backend = backends_choose(start->launch, node_only);
    environment_preview(options, &start->inherited->env, &start->env);
    start->per_node = launchers_per_node(options) && !options->place.bind_only;
    deadline_init(&start->deadline, options->start_timeout);
    start->diagnostics = json_object();
}

const struct strlist *start_nccl_settings(struct start *start)
{
    struct strlist notes = {0};

    if (start->has_nccl_settings)
        return &start->nccl_settings;
    deadline_block(&start->deadline, "the file system to show nccl.conf", FILE_ADVICE);
    nccl_conf_read(&start->env, &start->nccl_settings, &notes);
    deadline_unblock(&start->deadline);
    start->has_nccl_settings = true;
    start_warn_all(start, &notes);
    return &start->nccl_settings;
}

void start_fault(struct start *start, const struct error *fault)
{
    if (!start->fault.status)
        start->fault = *fault;
}

int start_check_rank_0(const struct start *start, const struct identity *identity,
                       struct error *err)
{
    if (identity->rank != 0 || !start->fault.status)
        return 0;
    *err = start->fault;
    return -1;
}

void start_warn(struct start *start, const char *format, ...)
{
    va_list arguments;
    char *warning;

    va_start(arguments, format);
    must_succeed(vasprintf(&warning, format, arguments));
    va_end(arguments);
    if (!start->options->strict || starts_with(warning, NOTE_PREFIX))
        diagnostics_add_warning(start->diagnostics, start->host, warning);
    else if (!start->fault.status)
        error_set(&start->fault, STATUS_FAILED, STRICT_PREFIX "%s", warning);
    free(warning);
}

void start_warn_all(struct start *start, struct strlist *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        start_warn(start, "%s", warnings->items[i]);
    strlist_free(warnings);
}

bool start_speaks_first(const struct start *start, const char *topic)
{
    const struct launch *launch = start->launch;
    char name[JOB_NAME_MAX + HOST_MAX + 32];
    struct error ignored;

    (void)format_into(name, sizeof(name), "%s %s %s", topic, launch->name, launch->host);
    /* A person who has typed the command may not see the other tasks' output. */
    if (launch->unheard || !launch->may_abort)
        return !launch->unheard;
    /* The claim is held until the process ends or execs. */
    return launch->tasks == 1 || local_claim(name, &ignored) >= 0 || errno != EADDRINUSE;
}
