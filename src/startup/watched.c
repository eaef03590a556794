/* Where start-up and watching meet: the node's keeper, each attempt's engine, and the report. */
#include <stdlib.h>
#include <string.h>

#include "engine/placeholders.h"
#include "engine/resume.h"
#include "proto/diagnostics.h"
#include "report/report_file.h"
#include "startup/run_check.h"
#include "startup/start.h"
#include "util/json.h"
#include "util/log.h"
#include "util/thread.h"

enum { REPORT_TIMEOUT = 3 * SECOND };

static int configure_relay(struct start *start, struct error *err)
{
    struct keeper_answer answer;

    return start_ask_keeper(start, &(struct keeper_job){0}, "this node's keeper to link up",
                            "check the network to rank 0's node", &answer, err);
}

static json_t *describe_rank(const struct start *start)
{
    const json_t *placement = start->rank_info.placement;

    return json_pack(
        "{sisisisss{sOsOsOsO}}", "rank", start->job.rank, "local_rank", start->job.local_rank,
        "node_rank", start->rank_info.node_rank, "host", start->job.host, "placement", "cpus",
        json_object_get(placement, "cpus"), "mems", json_object_get(placement, "mems"), "gpus",
        json_object_get(placement, "gpus"), "nics", json_object_get(placement, "nics"));
}

int watched_connect(struct start *start, struct error *err)
{
    const char *keeper_name = string_in(start->plan, "keeper_name");
    bool watched = options_watch(start->options);
    bool owns_relay = start->rank_info.node_rank > 0 && keeper_name &&
                      number_in(start->plan, "keeper_owner") == start->job.local_rank;

    /* The comparison of the options will name a rank that disagrees. */
    if (watched != start->job_info.watched || (watched && !(keeper_name && *keeper_name)))
        return 0;
    if (owns_relay && configure_relay(start, err) < 0)
        return -1;
    channel_close(&start->keeper.channel);
    if (!watched)
        return 0;
    if (runtime_dir_open(&start->runtime_dir, err) < 0)
        start_warn(start, err->text);
    if (watcher_greet(&start->to_watch, keeper_name, start->job.rank, &start->runtime_dir, err) < 0)
        return -1;
    return diagnostics_add_row(start->diagnostics, describe_rank(start), err);
}

/* The watcher keeps the message until the next. */
static int take_restart(struct start *start, const struct message *message, struct error *err)
{
    struct rank_info *rank_info = &start->rank_info;

    rank_info->attempt = message->attempt;
    rank_info->nccl_id = message->restart.nccl_id;
    rank_info->nccl_version = message->restart.nccl_version;
    rank_info->resume = message->restart.resume;
    return rank_info->resume ? resume_check(rank_info->resume, start->options->resume_marker, err)
                             : 0;
}

static int check_nodes(void *context, struct error *err)
{
    const struct start *start = context;
    int status = start->options->check ? run_check(start, err) : 0;

    return status > 0
               ? fail_with(err, status, "the job has failed --check, which names the culprit above")
               : status;
}

static int name_log_folder(struct start *start, const char **folder, struct error *err)
{
    const struct rank_info *rank_info = &start->rank_info;
    char *base = NULL;

    text_free(&start->log_folder);
    if (placeholders_expand_one(rank_info, start->options->watch.log_dir, &base, err) < 0)
        return -1;
    if (base)
        text_add(&start->log_folder, "%s/%s/attempt_%d/%d", base, rank_info->run_id,
                 rank_info->attempt, rank_info->rank);
    free(base);
    *folder = start->log_folder.data;
    return start->log_folder.failed ? fail_no_memory(err) : 0;
}

static int prepare_attempt(void *context, const struct message *restart, struct program *program,
                           const char **log_folder, struct error *err)
{
    struct start *start = context;
    struct engine *engine = &start->engine;

    if (restart && take_restart(start, restart, err) < 0)
        return -1;
    start->rank_info.runtime_dir = start->runtime_dir.folder;
    if (engine_prepare(engine, &start->rank_info, start->options, &start->inherited->env, err) < 0)
        return -1;
    *program = (struct program){engine->command.path, engine->argv.items, engine->env.items};
    return name_log_folder(start, log_folder, err);
}

struct report_work {
    struct thread thread;
    const struct start *start;
    const char *reason;
    int rank; /* the one to blame */
    const char *host;
    struct error error;
};

static void write_early_failure(void *argument)
{
    const struct report_work *work = argument;
    const struct start *start = work->start;
    const struct job_ids ids = launch_job_ids(&start->inherited->env);
    /* As much as rank 0 would have known. */
    const struct rank_info early = {.world_size = start->launch->tasks,
                                    .job = ids.job,
                                    .step = ids.step,
                                    .array_job = ids.array_job,
                                    .array_task = ids.array_task,
                                    .run_id = ids.both,
                                    .master_addr = ""};
    const struct rank_info *rank_info = start->job_info.report ? &start->rank_info : &early;
    const struct early_failure early_failure = {{rank_info->job, rank_info->step,
                                                 start->job_info.report ? rank_info->run_id : NULL,
                                                 rank_info->array_job, rank_info->array_task},
                                                work->reason,
                                                work->rank,
                                                work->host,
                                                &work->error};
    char *path = NULL;
    struct error err;

    if ((!start->job_info.report &&
         placeholders_expand_one(&early, start->options->watch.report, &path, &err) < 0) ||
        report_early_failure(path ? path : start->job_info.report, &early_failure, &err) < 0) {
        /* The failure to report may be the very failure. */
        if (strcmp(err.text, work->error.text) != 0)
            log_message("warning: %s", err.text);
    }
    free(path);
}

static void report_failure(const struct report_work *what)
{
    /* On a thread, since the job must end even if the file system hangs. */
    static struct report_work work;
    const struct start *start = what->start;
    struct error ignored;

    if (!start->options->watch.report || start->options->explain || start->options->place.bind_only)
        return;
    work = *what;
    if (thread_start(&work.thread, write_early_failure, &work, &ignored) == 0)
        (void)poll_one(work.thread.done, POLLIN, clock_now() + REPORT_TIMEOUT, &ignored);
}

void watched_report_failure(const struct start *start, const char *reason,
                            const struct error *error)
{
    report_failure(&(struct report_work){.start = start,
                                         .reason = reason,
                                         .rank = start->launch->rank,
                                         .host = start->launch->host,
                                         .error = *error});
}

/*
 * The head names a node that it has lost. For the loss of the head, rank 0 and node 1 speak, and
 * the last node sees to the report in case both are gone.
 */
static void report_lost_head(const struct start *start, struct watcher_end *end)
{
    const struct rank_info *rank_info = &start->rank_info;
    const char *host = start->job_info.master_host;
    bool speaks = rank_info->node_rank == (end->cut_off ? 1 : 0);

    if (rank_info->local_rank != 0 ||
        !(speaks || (end->cut_off && rank_info->node_rank == rank_info->nodes - 1)))
        return;
    error_set(
        &end->lost, end->lost.status,
        "the job failed: lost the keeper on %s (%s); check that node's network and kernel log",
        host, end->lost.text);
    if (speaks)
        log_message("%s", end->lost.text);
    report_failure(&(struct report_work){
        .start = start, .reason = "node_lost", .rank = 0, .host = host, .error = end->lost});
}

int watched_run(struct start *start, int *ended_by)
{
    const struct watcher_setup setup = {
        .options = &start->options->watch,
        .grace = start->options->grace,
        .start_timeout = start->options->start_timeout,
        .inherited = start->inherited,
        .host = start->job.host,
        .rank = start->job.rank,
        .size = start->job.size,
        .shares_console = start->rank_info.hosted,
        .keeper = &start->to_watch,
        .runtime_dir = &start->runtime_dir,
        .check = check_nodes,
        .prepare = prepare_attempt,
        .context = start,
    };
    struct watcher_end end;

    watcher_run(&setup, &end);
    /* The job may well go on without this node. If it does not, rank 0's node tells the launcher.
     */
    if (end.lost.status && end.gave_0 && start->rank_info.node_rank > 0) {
        if (start->rank_info.local_rank == 0)
            log_message("warning: lost the keeper on %s (%s), after this rank had ended with 0",
                        start->job_info.master_host, end.lost.text);
        return 0;
    }
    if (end.lost.status)
        report_lost_head(start, &end);
    *ended_by = end.signal;
    return end.status;
}
