/* What a start prints when nothing has failed: one line, any warnings, or the --explain output. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/nccl_id.h"
#include "proto/findings.h"
#include "startup/start.h"
#include "util/json.h"
#include "util/say.h"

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
                            "node_rank", start->facts.node_rank, "host", job->host);
    if (json_object_update(row, (json_t *)start->facts.placement) < 0 ||
        (sketch && job->local_rank == 0 && json_object_set(row, "sketch", sketch) < 0) ||
        (start->options->explain == EXPLAIN_JSON && add_engine(row, &start->engine) < 0)) {
        json_decref(row);
        return fail_no_memory(err);
    }
    return findings_add_row(start->findings, row, err);
}

int summary_explain(const struct start *start, const json_t *findings, struct error *err)
{
    struct strlist warnings = {0};
    struct text output = {0};

    if (!start->options->explain || start->facts.node_rank != 0)
        return 0;
    findings_list_warnings(findings, start->job.host, &warnings);
    int result = explain_render(start->options->explain, json_object_get(findings, "rows"),
                                &warnings, &output, err);
    if (result == 0 && (fputs(text_view(&output), stdout) < 0 || fflush(stdout) != 0))
        result = fail(err, "cannot write the plan to stdout: %s", strerror(errno));
    strlist_free(&warnings);
    text_free(&output);
    return result;
}

static void say_healthy(const struct start *start)
{
    const struct facts *facts = &start->facts;
    const json_t *library = json_object_get(json_object_get(start->offer, "nccl"), "library");
    int fewest = int_in(start->plan, "fewest"), most = int_in(start->plan, "most");
    struct text rest = {0}, spread = {0};

    if (facts->nccl_id)
        text_add(&rest, "NCCL %s", nccl_version_text(facts->nccl_version).text);
    else
        text_add(&rest, "no NCCL id");
    if (library && start->options->verbosity == VERBOSITY_VERBOSE)
        text_add(&rest, " from %s", json_string_value(library));
    if (facts->seed)
        text_add(&rest, "; seed %s", facts->seed);
    if (start->options->resume)
        text_add(&rest, "; resuming from %s", facts->resume ? facts->resume : "nothing");
    if (fewest != most)
        text_add(&spread, " (%d to %d each)", fewest, most);
    say("starting %d %s%s on %d node%s%s; master %s port %d (%s); %s", facts->world_size,
        facts->per_node ? "launcher" : "rank", plural(facts->world_size), facts->nodes,
        plural(facts->nodes), text_view(&spread), facts->master_addr, facts->master_port,
        facts->interface, text_view(&rest));
    text_free(&rest);
    text_free(&spread);
}

void summary_say(const struct start *start, const json_t *findings)
{
    const struct options *options = start->options;
    bool first = start->node_only ? start->job.local_rank == 0 : start->job.rank == 0;
    struct strlist warnings = {0};
    struct text placement = {0};

    if (first && options->verbosity != VERBOSITY_SILENT)
        findings_list_warnings(findings, start->job.host, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        say("%s%s",
            starts_with(warnings.items[i], NOTE_PREFIX) ? "" : "warning: ", warnings.items[i]);
    strlist_free(&warnings);
    if (options->explain)
        return;
    if (first && !start->node_only && options->verbosity != VERBOSITY_QUIET)
        say_healthy(start);
    if (options->verbosity == VERBOSITY_VERBOSE && start->facts.placement) {
        explain_rank(start->facts.placement, &placement);
        say("%s", text_view(&placement));
    }
    text_free(&placement);
}
