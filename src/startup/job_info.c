#include "startup/job_info.h"

#include <stdlib.h>
#include <string.h>

#include "engine/environment.h"
#include "engine/launchers.h"
#include "engine/option_notes.h"
#include "engine/placeholder_notes.h"
#include "engine/placeholders.h"
#include "engine/resume.h"
#include "proto/contact.h"
#include "proto/failover.h"
#include "report/report_file.h"
#include "startup/rank_setup.h"
#include "util/number.h"

static int name_run(const struct start *start, struct job_info *info, struct error *err)
{
    /* Static, since info borrows them. */
    static struct job_ids ids;
    static char run_id[sizeof(ids) + JOB_NAME_MAX], seed[24];
    int64_t wanted = start->options->seed;
    struct failover_contact supervisor;
    char token[9], entropy[9];

    /* A requeued job has the same job and step ids again. */
    if (random_hex(token, sizeof(token), err) < 0 || random_hex(entropy, sizeof(entropy), err) < 0)
        return -1;
    ids = launch_job_ids(&start->inherited->env);
    /* All steps under rankup-failover are one run. */
    bool is_supervised = failover_read_contact(&start->inherited->env, &supervisor);
    if (is_supervised && wanted == SEED_RANDOM)
        wanted = supervisor.seed;
    if (is_supervised && supervisor.run_id[0])
        (void)format_into(run_id, sizeof(run_id), "%s", supervisor.run_id);
    else if (ids.array_job[0])
        (void)format_into(run_id, sizeof(run_id), "%s-%s-%s_%s", ids.both, token, ids.array_job,
                          ids.array_task);
    else
        (void)format_into(run_id, sizeof(run_id), "%s-%s", ids.both, token);
    (void)format_into(seed, sizeof(seed), "%lld",
                      wanted == SEED_RANDOM ? strtoll(entropy, NULL, 16) : (long long)wanted);
    info->ids = (struct run_ids){ids.job, ids.step, run_id, ids.array_job, ids.array_task};
    info->seed = wanted == SEED_NONE ? NULL : seed;
    return 0;
}

/* A report that is left from an earlier run must not pass for this one's. */
static int begin_report(struct start *start, const struct rank_info *rank_info,
                        struct job_info *info, struct error *err)
{
    char *path = NULL;

    if (!info->watched || !start->options->watch.report)
        return 0;
    deadline_block(&start->deadline, "the file system to take the report", FILE_ADVICE);
    if (placeholders_expand_one(rank_info, start->options->watch.report, &path, err) < 0)
        return -1;
    info->report = path;
    return report_begin(path, &info->ids, err);
}

static int pick_checkpoint(struct start *start, const struct rank_info *rank_info,
                           struct job_info *info, struct error *err)
{
    const struct options *options = start->options;
    struct checkpoint_choice choice;
    char *pattern = NULL;

    if (!options->resume)
        return 0;
    if (placeholders_expand_one(rank_info, options->resume, &pattern, err) < 0)
        return -1;
    const struct resume_query query = {.pattern = pattern,
                                       .marker = options->resume_marker,
                                       .use = placeholder_use_of_resume(options, rank_info)};
    info->resume_pattern = pattern;
    info->resume_use = (int)query.use;
    deadline_block(&start->deadline, "the file system to list the checkpoints", FILE_ADVICE);
    if (resume_pick(&query, &choice, err) < 0)
        return -1;
    info->resume = choice.path;
    info->resume_stamp = choice.stamp;
    start_warn_all(start, &choice.notes);
    if (!choice.path && env_number(&start->inherited->env, "SLURM_RESTART_COUNT") > 0)
        start_warn(start, "the job was requeued, but nothing matches --resume, so it starts from "
                          "the beginning; check the pattern, and save checkpoints sooner");
    return 0;
}

static void warn_of_job(struct start *start, const struct rank_setup *draft, int busy_port)
{
    const struct options *options = start->options;
    struct strlist warnings = {0};

    launch_warn_if_no_srun(start->launch, 1, options->command, &start->inherited->env, &warnings);
    option_notes_list(options, draft->info.world_size, &warnings);
    if (!options->torchrun || options->resume)
        placeholder_notes_list(options, &warnings);
    environment_warn_of_late_gpus(options, &warnings);
    launchers_note_if_doubtful(options, &warnings);
    if (start->per_node)
        launchers_warn_if_unlinked(options, &draft->engine.env, draft->info.nodes, &warnings);
    start_warn_all(start, &warnings);
    if (env_get(&start->env, "NCCL_COMM_ID") && !env_get(&draft->engine.env, "NCCL_COMM_ID"))
        start_warn(start, "NCCL_COMM_ID would make NCCL ignore the job's ids, so the engine "
                          "does not get it; unset it");
    if (busy_port && !options->torchrun)
        start_warn(start,
                   "port %d is busy, and Megatron and JAX use the three above --port; choose "
                   "another --port, or leave it out",
                   busy_port);
}

/* Lightning installs its requeue handler only if it does not take the launcher for torchrun. */
static bool lightning_would_requeue(const struct start *start, const struct strlist *env,
                                    const struct python *python)
{
    const char *name = env_get(env, "SLURM_JOB_NAME");

    /* In these jobs it ignores Slurm, and without a run id would check no size at all. */
    if (name && (strcmp(name, "interactive") == 0 || strcmp(name, "bash") == 0))
        return false;
    return start->launch->launcher == LAUNCHER_SRUN && !start->options->watch.requeue_signals &&
           env_get(env, "SLURM_NTASKS_PER_NODE") &&
           (python_has_package(python, "lightning") ||
            python_has_package(python, "pytorch_lightning"));
}

/* Whether the job may do without an id, if it has got none. */
static int check_nccl(struct start *start, const struct rank_info *rank_info,
                      const struct nccl_answer *nccl, struct error *err)
{
    const struct options *options = start->options;

    if (nccl->id || rank_setup_nccl_is(options, "off"))
        return 0;
    if (rank_setup_nccl_is(options, "auto")) {
        if (nccl->problem)
            start_warn(start,
                       "the job gets no NCCL id: %s; choose a library with --nccl "
                       "PATH, or use --nccl off",
                       nccl->problem);
        return 0;
    }
    if (rank_info->hidden_from_nccl)
        return fail(err,
                    "--nccl %s: NCCL cannot listen at %s, which is not the first address of a "
                    "device that is up (%s); have it moved to a dummy device of its own",
                    options->nccl, rank_info->job.master_addr, rank_info->interface);
    if (nccl->problem)
        return fail(err, "--nccl %s: %s", options->nccl, nccl->problem);
    if (rank_setup_nccl_is(options, "on"))
        return fail(err, "--nccl on: there is no libnccl.so.2 in the command's Python environment, "
                         "in LD_LIBRARY_PATH or on the system; name one with --nccl PATH");
    return fail(err, "--nccl %s: there is no such library; correct the path", options->nccl);
}

/* job has all but what depends on the engine, in whose environment NCCL is to be loaded. */
static int configure_head(struct start *start, struct peers *peers, const struct rank_setup *draft,
                          struct keeper_job *job, struct job_info *info, struct error *err)
{
    const struct engine *engine = &draft->engine;
    struct keeper_answer answer;
    struct python python;

    deadline_block(&start->deadline, "the file system to show the command's Python environment",
                   FILE_ADVICE);
    python_find(&engine->command, &engine->env, &python);
    info->hide_run_id = lightning_would_requeue(start, &engine->env, &python);
    rank_setup_list_libnccl(start->options, engine, &python, &job->nccl_libraries);
    python_free(&python);
    job->info = *info;
    job->nccl_env = engine->env;
    int result = peers_ask_keeper(peers, job, "the keeper to load libnccl and make an id",
                                  "--nccl off does without one", &answer, err);
    strlist_free(&job->nccl_libraries);
    if (result < 0)
        return -1;
    info->nccl = answer.nccl;
    return check_nccl(start, &draft->info, &info->nccl, err);
}

int job_info_decide(struct start *start, struct peers *peers, const struct identity *identity,
                    const struct node_plan *plan, struct job_info *info, struct error *err)
{
    /* Static, since info borrows the address. */
    static struct contact contact;
    struct rank_setup draft = {0};

    if (contact_parse(plan->contact, identity->host, &contact, err) < 0)
        return -1;
    *info = (struct job_info){
        .master_host = identity->host,
        .master_addr = contact.routes.items[0].number,
        .master_port = peers->keeper.master_port,
        .keeper_port = contact.port,
        .secret = contact.secret,
        .watched = options_watch(start->options),
    };
    if (name_run(start, info, err) < 0 ||
        rank_setup_describe(start, identity, plan, info, &draft, err) < 0 ||
        begin_report(start, &draft.info, info, err) < 0 ||
        pick_checkpoint(start, &draft.info, info, err) < 0)
        return -1;
    draft.info.job.resume = info->resume;
    int result = rank_setup_engine(start, &draft, err);
    if (result == 0) {
        struct keeper_job job = {.nodes = plan->nodes,
                                 .ranks = identity->size,
                                 .processes = plan->processes,
                                 .routes = contact.routes};
        warn_of_job(start, &draft, peers->keeper.busy_neighbour);
        result = configure_head(start, peers, &draft, &job, info, err);
    }
    engine_free(&draft.engine);
    return result;
}

int job_info_amend(struct start *start, const struct identity *identity,
                   const struct node_plan *plan, const struct settled *settled,
                   struct job_info *info, struct error *err)
{
    struct rank_setup draft;

    info->master_addr = settled->address;
    info->nccl_needs_interface = settled->nccl_needs_interface;
    /* The first id's root was on the best address, and is gone if the nodes settled on another. */
    if (settled->route == 0 || !info->nccl.id)
        return 0;
    info->nccl = settled->nccl;
    if (identity->rank != 0)
        return 0;
    if (rank_setup_describe(start, identity, plan, info, &draft, err) < 0)
        return -1;
    return check_nccl(start, &draft.info, &info->nccl, err);
}
