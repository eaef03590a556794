#include "cmd/watched.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "cmd/failure.h"
#include "cmd/run_check.h"
#include "engine/placeholders.h"
#include "engine/python.h"
#include "engine/resume.h"
#include "proto/diagnostics.h"
#include "util/log.h"

static json_t *describe_rank(const struct rank_info *info, const char *host)
{
    const json_t *placement = info->placement;

    return json_pack("{sisisisss{sOsOsOsO}}", "rank", info->rank, "local_rank", info->local_rank,
                     "node_rank", info->node_rank, "host", host, "placement", "cpus",
                     json_object_get(placement, "cpus"), "mems", json_object_get(placement, "mems"),
                     "gpus", json_object_get(placement, "gpus"), "nics",
                     json_object_get(placement, "nics"));
}

int watched_connect(struct watched *watched, struct start *start, const struct node_plan *plan,
                    struct error *err)
{
    const struct rank_info *info = &watched->setup->info;

    if (runtime_dir_open(&watched->runtime_dir, err) < 0)
        start_warn(start, "%s", err->text);
    if (watcher_greet(&watched->keeper, plan->keeper_name, info->rank, &watched->runtime_dir, err) <
        0)
        return -1;
    diagnostics_add_row(start->diagnostics, describe_rank(info, start->host));
    /* The process is about to end of a signal, and the job must not start with this rank. */
    if (atomic_exchange(&watched->is_connected, true))
        sleep_until(clock_now() + MINUTE);
    return 0;
}

static int check_nodes(void *context, struct error *err)
{
    const struct watched *watched = context;
    int status = watched->start->options->check
                     ? run_check(watched->start, watched->setup, watched->keeper.fd, err)
                     : 0;

    return status > 0
               ? fail_with(err, status, "the job has failed --check, which names the culprit above")
               : status;
}

/* The watcher keeps the message until the next. */
static int take_restart(struct rank_info *info, const struct message *message, const char *marker,
                        struct error *err)
{
    info->attempt = message->attempt;
    info->job.nccl.id = message->restart.nccl_id;
    info->job.nccl.version = message->restart.nccl_version;
    info->job.resume = message->restart.resume;
    return info->job.resume ? resume_check(info->job.resume, marker, err) : 0;
}

/* A folder that cannot be made shows when the logs are opened. */
static void use_torchrun_logs(const struct torchrun_logs *logs, const struct rank_info *info,
                              struct text *folder, struct strlist *env)
{
    struct text error_file = {0};

    if (!logs->folder.length)
        return;
    if (logs->is_temporary)
        (void)mkdir(logs->folder.data, S_IRWXU);
    text_add(folder, "%s/%s_%.8s/attempt_%d/%d", logs->folder.data,
             logs->id ? logs->id : info->job.ids.run_id, logs->token, info->attempt,
             info->local_rank);
    text_add(&error_file, "%s" RUNTIME_DIR_ERROR, folder->data);
    env_set(env, "TORCHELASTIC_ERROR_FILE", error_file.data);
    text_free(&error_file);
}

static int prepare_attempt(void *context, const struct message *restart, struct program *program,
                           const char **log_folder, struct error *err)
{
    struct watched *watched = context;
    const struct options *options = watched->start->options;
    struct rank_info *info = &watched->setup->info;
    struct engine *engine = &watched->setup->engine;
    char *log_dir = NULL;

    info->runtime_dir = watched->runtime_dir.folder;
    if ((restart && take_restart(info, restart, options->resume_marker, err) < 0) ||
        engine_prepare(engine, info, options, &watched->start->inherited->env, err) < 0 ||
        placeholders_expand_one(info, options->watch.log_dir, &log_dir, err) < 0)
        return -1;
    text_free(&watched->log_folder);
    if (options->watch.torchrun_logs)
        use_torchrun_logs(options->watch.torchrun_logs, info, &watched->log_folder, &engine->env);
    else if (log_dir)
        text_add(&watched->log_folder, "%s/%s/attempt_%d/%d", log_dir, info->job.ids.run_id,
                 info->attempt, info->rank);
    *program = (struct program){engine->command.path, engine->argv.items, engine->env.items};
    *log_folder = watched->log_folder.data;
    free(log_dir);
    return 0;
}

/*
 * The head names a node that it has lost. For the loss of the head, rank 0 and node 1 speak, and
 * the last node sees to the report in case both are gone.
 */
static void report_lost_head(const struct start *start, const struct rank_info *info,
                             struct watcher_end *end)
{
    const char *host = info->job.master_host;
    bool speaks = info->node_rank == (end->cut_off ? 1 : 0);

    if (info->local_rank != 0 || !(speaks || (end->cut_off && info->node_rank == info->nodes - 1)))
        return;
    error_set(&end->lost, end->lost.status,
              "the %s failed: lost the keeper on %s (%s); check that node's network and kernel log",
              watch_name_whole(&start->options->watch), host, end->lost.text);
    if (speaks)
        log_message("%s", end->lost.text);
    failure_report(start, &info->job,
                   &(struct early_failure){
                       .reason = "node_lost", .rank = 0, .host = host, .error = &end->lost});
}

int watched_run(struct watched *watched, int *ended_by)
{
    const struct start *start = watched->start;
    const struct rank_info *info = &watched->setup->info;
    const struct watcher_setup setup = {
        .options = &start->options->watch,
        .grace = start->options->grace,
        .start_timeout = start->options->start_timeout,
        .resume_pattern = info->job.resume_pattern,
        .resume_marker = start->options->resume_marker,
        .inherited = start->inherited,
        .host = start->host,
        .rank = info->rank,
        .size = info->world_size,
        /* A launcher's workers have other ranks than this one. */
        .probes = start->options->probe && !info->per_node,
        .runs_python =
            python_loads_probe(&watched->setup->engine.command, watched->setup->engine.argv.items),
        .shares_console = info->hosted,
        .has_slow_console = !info->hosted || info->nodes > 1,
        .keeper = &watched->keeper,
        .runtime_dir = &watched->runtime_dir,
        .check = check_nodes,
        .prepare = prepare_attempt,
        .context = watched,
    };
    struct watcher_end end;

    watcher_run(&setup, &end);
    /* The job may well go on without this node. If not, rank 0's node tells the launcher. */
    if (end.lost.status && end.gave_0 && info->node_rank > 0) {
        if (info->local_rank == 0)
            log_message("warning: lost the keeper on %s (%s), after this rank had ended with 0",
                        info->job.master_host, end.lost.text);
        return 0;
    }
    if (end.lost.status)
        report_lost_head(start, info, &end);
    *ended_by = end.signal;
    return end.status;
}
