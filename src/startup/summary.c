/* What a start prints when nothing has failed: one line, any warnings, or the --explain output. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/nccl_id.h"
#include "proto/diagnostics.h"
#include "startup/start.h"
#include "util/json.h"
#include "util/log.h"

static int add_engine(json_t *row, const struct engine *engine)
{
    json_t *env = json_object(), *argv = json_array();
    int failures = json_object_set_new(row, "env", env) | json_object_set_new(row, "argv", argv);

    for (size_t i = 0; !failures && i < engine->edits.count; i++) {
        const char *edit = engine->edits.items[i];
        char raw[ERROR_TEXT_MAX], name[ERROR_TEXT_MAX];
        size_t length = strcspn(edit, "=");
        (void)format_into(raw, sizeof(raw), "%.*s", (int)length, edit);
        copy_printable(name, sizeof(name), raw);
        if (edit[length] && !starts_with(edit, "RANKUP_INTERNAL_") &&
            !starts_with(edit, KEEPER_VARIABLE "="))
            failures |= json_object_set_new(env, name, string_of_any_bytes(edit + length + 1));
        else
            (void)json_object_del(env, name);
    }
    for (size_t i = 0; !failures && i < engine->argv.count; i++)
        failures |= json_array_append_new(argv, string_of_any_bytes(engine->argv.items[i]));
    return failures;
}

int summary_add_row(struct start *start, struct error *err)
{
    const struct job *job = &start->job;
    json_t *sketch = json_object_get(json_object_get(start->plan, "placement"), "sketch");

    if (!start->options->explain)
        return 0;
    json_t *row = json_pack("{sisisiss}", "rank", job->rank, "local_rank", job->local_rank,
                            "node_rank", start->rank_info.node_rank, "host", job->host);
    if (json_object_update(row, (json_t *)start->rank_info.placement) < 0 ||
        (sketch && job->local_rank == 0 && json_object_set(row, "sketch", sketch) < 0) ||
        (start->options->explain == EXPLAIN_JSON && add_engine(row, &start->engine) < 0)) {
        json_decref(row);
        return fail_no_memory(err);
    }
    return diagnostics_add_row(start->diagnostics, row, err);
}

int summary_explain(const struct start *start, const json_t *diagnostics, struct error *err)
{
    struct strlist warnings = {0};
    struct text output = {0};

    if (!start->options->explain || start->rank_info.node_rank != 0)
        return 0;
    diagnostics_list_warnings(diagnostics, start->job.host, &warnings);
    explain_render(start->options->explain, json_object_get(diagnostics, "rows"), &warnings,
                   &output);
    int result = 0;
    if (fputs(text_view(&output), stdout) < 0 || fflush(stdout) != 0)
        result = fail(err, "cannot write the plan to stdout: %s", strerror(errno));
    strlist_free(&warnings);
    text_free(&output);
    return result;
}

static void log_healthy(const struct start *start)
{
    const struct rank_info *rank_info = &start->rank_info;
    const char *library = start->job_info.nccl.library;
    int fewest = int_in(start->plan, "fewest"), most = int_in(start->plan, "most");
    struct text rest = {0}, spread = {0};

    if (rank_info->nccl_id)
        text_add(&rest, "NCCL %s", nccl_version_text(rank_info->nccl_version).text);
    else
        text_add(&rest, "no NCCL id");
    if (library && start->options->verbosity == VERBOSITY_VERBOSE)
        text_add(&rest, " from %s", library);
    if (rank_info->seed)
        text_add(&rest, "; seed %s", rank_info->seed);
    if (start->options->resume)
        text_add(&rest, "; resuming from %s", rank_info->resume ? rank_info->resume : "nothing");
    if (fewest != most)
        text_add(&spread, " (%d to %d each)", fewest, most);
    log_message("starting %d %s%s on %d node%s%s; master %s port %d (%s); %s",
                rank_info->world_size, rank_info->per_node ? "launcher" : "rank",
                plural(rank_info->world_size), rank_info->nodes, plural(rank_info->nodes),
                text_view(&spread), rank_info->master_addr, rank_info->master_port,
                rank_info->interface, text_view(&rest));
    text_free(&rest);
    text_free(&spread);
}

void summary_log(const struct start *start, const json_t *diagnostics)
{
    const struct options *options = start->options;
    bool first = start->node_only ? start->job.local_rank == 0 : start->job.rank == 0;
    struct strlist warnings = {0};
    struct text placement = {0};

    if (first && options->verbosity != VERBOSITY_SILENT)
        diagnostics_list_warnings(diagnostics, start->job.host, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        log_message("%s%s", starts_with(warnings.items[i], NOTE_PREFIX) ? "" : "warning: ",
                    warnings.items[i]);
    strlist_free(&warnings);
    if (options->explain)
        return;
    if (first && !start->node_only && options->verbosity != VERBOSITY_QUIET)
        log_healthy(start);
    if (options->verbosity == VERBOSITY_VERBOSE && start->rank_info.placement) {
        explain_rank(start->rank_info.placement, &placement);
        log_message("%s", text_view(&placement));
    }
    text_free(&placement);
}
