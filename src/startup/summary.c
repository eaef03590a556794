#include "startup/summary.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "gpu/nccl_id.h"
#include "proto/diagnostics.h"
#include "proto/watch.h"
#include "util/json.h"
#include "util/log.h"

static void add_engine(json_t *row, const struct engine *engine)
{
    json_t *env = json_object(), *argv = json_array();

    for (size_t i = 0; i < engine->edits.count; i++) {
        const char *edit = engine->edits.items[i];
        char raw[ERROR_TEXT_MAX], name[ERROR_TEXT_MAX];
        size_t length = strcspn(edit, "=");
        (void)format_into(raw, sizeof(raw), "%.*s", (int)length, edit);
        copy_printable(name, sizeof(name), raw);
        if (edit[length] && !starts_with(edit, "RANKUP_INTERNAL_") &&
            !starts_with(edit, KEEPER_VARIABLE "="))
            (void)json_object_set_new(env, name, string_of_any_bytes(edit + length + 1));
        else
            (void)json_object_del(env, name);
    }
    for (size_t i = 0; i < engine->argv.count; i++)
        (void)json_array_append_new(argv, string_of_any_bytes(engine->argv.items[i]));
    (void)json_object_set_new(row, "env", env);
    (void)json_object_set_new(row, "argv", argv);
}

void summary_add_row(struct start *start, const struct node_plan *plan,
                     const struct rank_setup *setup)
{
    const struct rank_info *info = &setup->info;

    if (!start->options->explain)
        return;
    json_t *row = json_pack("{sisisiss}", "rank", info->rank, "local_rank", info->local_rank,
                            "node_rank", info->node_rank, "host", start->host);
    (void)json_object_update(row, plan->placement);
    if (plan->sketch)
        (void)json_object_set(row, "sketch", plan->sketch);
    if (start->options->explain == EXPLAIN_JSON)
        add_engine(row, &setup->engine);
    diagnostics_add_row(start->diagnostics, row);
}

int summary_explain(const struct start *start, const json_t *diagnostics, struct error *err)
{
    struct strlist warnings = {0};
    struct text output = {0};

    if (!start->options->explain)
        return 0;
    diagnostics_list_warnings(diagnostics, start->host, &warnings);
    explain_render(start->options->explain, json_object_get(diagnostics, "rows"), &warnings,
                   &output);
    int result = 0;
    if (fputs(text_view(&output), stdout) < 0 || fflush(stdout) != 0)
        result = fail(err, "cannot write the plan to stdout: %s", strerror(errno));
    strlist_free(&warnings);
    text_free(&output);
    return result;
}

static void log_healthy(const struct options *options, const struct node_plan *plan,
                        const struct rank_info *info)
{
    const struct job_info *job = &info->job;
    struct text rest = {0}, spread = {0};

    if (job->nccl.id)
        text_add(&rest, "NCCL %s", nccl_version_text(job->nccl.version).text);
    else
        text_add(&rest, "no NCCL id");
    if (job->nccl.library && options->verbosity == VERBOSITY_VERBOSE)
        text_add(&rest, " from %s", job->nccl.library);
    if (job->seed)
        text_add(&rest, "; seed %s", job->seed);
    if (job->resume && job->resume_use == RESUME_OFFERED)
        text_add(&rest, "; offering %s in RANKUP_RESUME", job->resume);
    else if (options->resume)
        text_add(&rest, "; resuming from %s", job->resume ? job->resume : "nothing");
    if (plan->fewest != plan->most)
        text_add(&spread, " (%d to %d each)", plan->fewest, plan->most);
    log_message("starting %d %s%s on %d node%s%s; master %s port %d (%s); %s", info->world_size,
                info->per_node ? "launcher" : "rank", plural(info->world_size), info->nodes,
                plural(info->nodes), text_view(&spread), job->master_addr, job->master_port,
                info->interface, text_view(&rest));
    text_free(&rest);
    text_free(&spread);
}

void summary_log(const struct start *start, const struct identity *identity,
                 const struct node_plan *plan, const struct rank_info *rank_info,
                 const json_t *diagnostics)
{
    const struct options *options = start->options;
    bool first = identity->rank == 0;
    struct strlist warnings = {0};
    struct text placement = {0};

    if (first && options->verbosity != VERBOSITY_SILENT)
        diagnostics_list_warnings(diagnostics, start->host, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        log_message("%s%s", starts_with(warnings.items[i], NOTE_PREFIX) ? "" : "warning: ",
                    warnings.items[i]);
    strlist_free(&warnings);
    if (options->explain)
        return;
    if (first && rank_info && options->verbosity != VERBOSITY_QUIET)
        log_healthy(options, plan, rank_info);
    if (options->verbosity == VERBOSITY_VERBOSE && plan->placement) {
        explain_rank(plan->placement, &placement);
        log_message("%s", text_view(&placement));
    }
    text_free(&placement);
}
