/* What rank 0 decides for the whole job, and puts into the fence. */
#include "config.h"

#include <stdlib.h>
#include <string.h>

#include "engine/environment.h"
#include "engine/launchers.h"
#include "engine/option_notes.h"
#include "engine/placeholders.h"
#include "engine/resume.h"
#include "proto/contact.h"
#include "report/report_file.h"
#include "startup/start.h"
#include "util/json.h"
#include "util/number.h"

static int draft_job_info(struct start *start, const struct contact *contact, struct error *err)
{
    static struct job_ids ids;
    int64_t seed = start->options->seed;
    char token[9], entropy[9];

    /* A requeued job has the same job and step ids again. */
    if (random_hex(token, sizeof(token), err) < 0 || random_hex(entropy, sizeof(entropy), err) < 0)
        return -1;
    ids = launch_job_ids(&start->inherited->env);
    seed = seed == SEED_RANDOM ? strtoll(entropy, NULL, 16) : seed;
    start->seed = seed < 0 ? NULL : json_sprintf("%lld", (long long)seed);
    start->run_id = ids.array_job[0] ? json_sprintf("%s-%s-%s_%s", ids.both, token, ids.array_job,
                                                    ids.array_task)
                                     : json_sprintf("%s-%s", ids.both, token);
    start->job_info = (struct job_info){.master_host = start->job.host,
                                        .master_addr = contact->routes.items[0].number,
                                        .master_port = start->keeper.master_port,
                                        .keeper_port = start->keeper.control_port,
                                        .secret = start->keeper.secret,
                                        .job = ids.job,
                                        .step = ids.step,
                                        .array_job = ids.array_job,
                                        .array_task = ids.array_task,
                                        .run_id = json_string_value(start->run_id),
                                        .watched = options_watch(start->options),
                                        .seed = json_string_value(start->seed)};
    return 0;
}

static int read_rank_info(struct start *start, struct error *err)
{
    struct rank_info *rank_info = &start->rank_info;
    const struct job_info *info = &start->job_info;
    struct address own;

    if (address_toward(info->master_addr, &own, err) < 0)
        return -1;
    rank_info->nccl_astray = start->settled.nccl_needs_interface;
    rank_info->master_addr = info->master_addr;
    rank_info->master_host = info->master_host;
    rank_info->master_port = info->master_port;
    rank_info->keeper_port = info->keeper_port;
    rank_info->secret = info->secret;
    rank_info->job = info->job;
    rank_info->step = info->step;
    rank_info->array_job = info->array_job;
    rank_info->array_task = info->array_task;
    rank_info->run_id = info->run_id;
    rank_info->hide_run_id = info->hide_run_id;
    rank_info->seed = info->seed;
    rank_info->resume = info->resume;
    (void)format_into(start->interface, sizeof(start->interface), "%s", own.interface);
    rank_info->interface = start->interface;
    rank_info->hidden_from_nccl = own.hidden_from_nccl && rank_info->nodes > 1;
    rank_info->hidden_from_gloo = own.hidden_from_gloo && rank_info->nodes > 1;
    /* A site's choice in nccl.conf stands. */
    if (rank_info->nccl_astray && env_get(network_nccl_settings(start), "NCCL_SOCKET_IFNAME"))
        rank_info->nccl_astray = false;
    rank_info->nccl_id = info->nccl.id;
    rank_info->nccl_version = info->nccl.version;
    return 0;
}

/* The keeper's store has no TLS, and a client that wants it would retry until its time-out. */
static int check_store(const struct start *start, struct error *err)
{
    static const char *const names[] = {"CERT", "KEY", "CA", "PSK", "PSK_FILE", "REQUIRE"};

    for (size_t i = 0;
         i < COUNT_OF(names) && start->options->store == STORE_RANKUP && !start->rank_info.per_node;
         i++) {
        char name[64];
        (void)format_into(name, sizeof(name), "TORCH_TCPSTORE_TLS_%s", names[i]);
        const char *value = env_get(&start->engine.env, name);
        if (value && value[0] && strcmp(value, "0") != 0)
            return fail(err, "%s asks for TLS, which rankup's store lacks; use --store=engine",
                        name);
    }
    return 0;
}

static int accept_offer(struct start *start, struct error *err)
{
    const struct options *options = start->options;

    if (read_rank_info(start, err) < 0)
        return -1;
    deadline_block(&start->deadline, "the file system to show the command and any checkpoint",
                   FILE_ADVICE);
    bool ready = engine_prepare(&start->engine, &start->rank_info, options, &start->inherited->env,
                                err) == 0 &&
                 (!start->job_info.resume ||
                  resume_check(start->job_info.resume, options->resume_marker, err) == 0);
    deadline_unblock(&start->deadline);
    return ready ? check_store(start, err) : -1;
}

/* A report that is left from an earlier run must not pass for this one's. */
static int begin_report(struct start *start, struct error *err)
{
    const struct rank_info *rank_info = &start->rank_info;
    const struct run_ids ids = {rank_info->job, rank_info->step, rank_info->run_id,
                                rank_info->array_job, rank_info->array_task};

    if (!options_watch(start->options) || !start->options->watch.report)
        return 0;
    deadline_block(&start->deadline, "the file system to take the report", FILE_ADVICE);
    if (placeholders_expand_one(rank_info, start->options->watch.report, &start->report, err) < 0)
        return -1;
    start->job_info.report = start->report;
    return report_begin(start->report, &ids, err);
}

static int pick_checkpoint(struct start *start, struct error *err)
{
    const struct options *options = start->options;
    char *pattern = NULL;

    deadline_block(&start->deadline, "the file system to list the checkpoints", FILE_ADVICE);
    bool picked =
        placeholders_expand_one(&start->rank_info, options->resume, &pattern, err) == 0 &&
        (!pattern || resume_pick(pattern, options->resume_marker, &start->resume, err) == 0);
    start->job_info.resume_pattern = start->resume_pattern = pattern;
    start->job_info.resume = start->resume;
    if (picked && options->resume && !start->resume &&
        env_number(&start->inherited->env, "SLURM_RESTART_COUNT") > 0)
        start_warn(start, "the job was requeued, but nothing matches --resume, so it starts from "
                          "the beginning; check the pattern, and save checkpoints sooner");
    return picked ? 0 : -1;
}

/* Lightning installs its requeue handler only if it does not take the launcher for torchrun. */
static bool lightning_would_requeue(const struct start *start, const struct python *python)
{
    const char *name = env_get(&start->engine.env, "SLURM_JOB_NAME");

    /* In these jobs it ignores Slurm, and without a run id would check no size at all. */
    if (name && (strcmp(name, "interactive") == 0 || strcmp(name, "bash") == 0))
        return false;
    return start->launch->launcher == LAUNCHER_SRUN && !start->options->watch.requeue_signal &&
           env_get(&start->engine.env, "SLURM_NTASKS_PER_NODE") &&
           (python_has_package(python, "lightning") ||
            python_has_package(python, "pytorch_lightning"));
}

static bool nccl_is(const struct options *options, const char *word)
{
    return strcmp(options->nccl ? options->nccl : "auto", word) == 0;
}

void job_info_list_libnccl(const struct start *start, const struct python *python,
                           struct strlist *libraries)
{
    const struct options *options = start->options;

    if (nccl_is(options, "on") || (nccl_is(options, "auto") && HAVE_NCCL))
        python_list_nccl(python, &start->engine.env, libraries);
    else if (!nccl_is(options, "off") && !nccl_is(options, "auto"))
        strlist_add(libraries, "%s", options->nccl);
}

static int take_nccl_answer(struct start *start, const struct nccl_answer *answer,
                            struct error *err)
{
    const struct options *options = start->options;
    const char *problem = answer->problem;

    start->job_info.nccl = *answer;
    if (answer->id)
        return 0;
    if (nccl_is(options, "off") || (nccl_is(options, "auto") && !problem))
        return 0;
    if (nccl_is(options, "auto")) {
        error_set(err, STATUS_FAILED,
                  "the job gets no NCCL id: %s; choose a library with --nccl "
                  "PATH, or use --nccl off",
                  problem);
        start_warn(start, err->text);
        return 0;
    }
    if (start->rank_info.hidden_from_nccl)
        return fail(err,
                    "--nccl %s: NCCL cannot listen at %s, which is not the first address of a "
                    "device that is up (%s); have it moved to a dummy device of its own",
                    options->nccl, start->rank_info.master_addr, start->interface);
    if (problem)
        return fail(err, "--nccl %s: %s", options->nccl, problem);
    if (nccl_is(options, "on"))
        return fail(err, "--nccl on: there is no libnccl.so.2 in the command's Python environment, "
                         "in LD_LIBRARY_PATH or on the system; name one with --nccl PATH");
    return fail(err, "--nccl %s: there is no such library; correct the path", options->nccl);
}

static void warn_of_job(struct start *start)
{
    const struct strlist *inherited = &start->inherited->env;
    struct strlist warnings = {0};

    launch_warn_if_no_srun(start->launch, 1, start->options->command, inherited, &warnings);
    option_notes_list(start->options, start->job.size, &warnings);
    environment_warn_of_late_gpus(start->options, &warnings);
    launchers_note_if_doubtful(start->options, &warnings);
    if (start->rank_info.per_node)
        launchers_warn_if_unlinked(start->options, &start->engine.env, start->rank_info.nodes,
                                   &warnings);
    if (env_get(&start->env, "NCCL_COMM_ID") && !env_get(&start->engine.env, "NCCL_COMM_ID"))
        strlist_add(&warnings, "NCCL_COMM_ID would make NCCL ignore the job's ids, so the engine "
                               "does not get it; unset it");
    if (start->keeper.busy_neighbour)
        strlist_add(&warnings,
                    "port %d is busy, and Megatron and JAX use the three above --port; choose "
                    "another --port, or leave it out",
                    start->keeper.busy_neighbour);
    start_warn_all(start, &warnings);
}

int job_info_make(struct start *start, struct error *err)
{
    static struct contact contact;
    struct keeper_job job = {0};
    struct keeper_answer answer;
    struct python python = {0};
    int result = -1;

    /* The engine is drafted first, since NCCL is to be loaded in its environment. */
    if (contact_parse(start->contact, start->job.host, &contact, err) < 0 ||
        draft_job_info(start, &contact, err) < 0 || read_rank_info(start, err) < 0 ||
        begin_report(start, err) < 0 || pick_checkpoint(start, err) < 0 ||
        accept_offer(start, err) < 0)
        return -1;
    warn_of_job(start);
    deadline_block(&start->deadline, "the file system to show the command's Python environment",
                   FILE_ADVICE);
    python_find(&start->engine.command, &start->engine.env, &python);
    start->job_info.hide_run_id = lightning_would_requeue(start, &python);
    job.routes = contact.routes;
    job.nccl_env = start->engine.env;
    job_info_list_libnccl(start, &python, &job.nccl_libraries);
    if (start_ask_keeper(start, &job, "the keeper to load libnccl and make an id",
                         "--nccl off does without one", &answer, err) == 0)
        result = take_nccl_answer(start, &answer.nccl, err);
    strlist_free(&job.nccl_libraries);
    python_free(&python);
    return result;
}

int job_info_amend(struct start *start, struct error *err)
{
    /* The first id's root was on the best address, and is gone if the nodes settled on another. */
    bool renewed = start->settled.route > 0 && start->job_info.nccl.id;

    start->job_info.master_addr = start->settled.address;
    if (renewed)
        start->job_info.nccl = start->settled.nccl;
    if (renewed && start->job.rank == 0 &&
        (read_rank_info(start, err) < 0 || take_nccl_answer(start, &start->settled.nccl, err) < 0))
        return -1;
    return accept_offer(start, err);
}
