/* What rank 0 decides for the whole job, and puts into the fence. */
#include "config.h"

#include <string.h>
#include <unistd.h>

#include "net/address.h"
#include "shim/environment.h"
#include "shim/launchers.h"
#include "shim/python.h"
#include "shim/start.h"
#include "util/number.h"

int offer_choose_contact(struct start *start, struct error *err)
{
    struct addresses addresses;
    struct address_wish wish = {.one_node = start->job.local_size == start->job.size};

    /* Settings for the compute nodes' networks say nothing about a login node's. */
    if (!wish.one_node || !launch_is_offline(start->launch, start->options)) {
        wish.interface = start->options->interface;
        wish.nccl_ifname = env_get(&start->env, "NCCL_SOCKET_IFNAME");
    }
    if (addresses_list(&addresses, err) < 0)
        return -1;
    if (!wish.one_node)
        addresses_resolve_host_name(&addresses);
    const struct address *best = addresses_choose(&addresses, &wish, err);
    /* One node needs no network, and its engine may need no NCCL. */
    if (!best && wish.one_node && !wish.interface) {
        start_warn(start, err->text);
        wish.nccl_ifname = NULL;
        best = addresses_choose(&addresses, &wish, err);
    }
    if (best)
        start->contact =
            allocated(json_pack("{sisssiss}", "version", EXCHANGE_VERSION, "address", best->number,
                                "port", start->keeper.control_port, "secret", start->keeper.secret),
                      err);
    return start->contact ? 0 : -1;
}

static json_t *draft_offer(const struct start *start, struct error *err)
{
    long job_id = env_number(&start->inherited->env, "SLURM_JOB_ID");
    long step_id = env_number(&start->inherited->env, "SLURM_STEP_ID");
    char job[24], step[24] = "0", token[9], run_id[64];

    (void)format_into(job, sizeof(job), "%ld", job_id >= 0 ? job_id : (long)getpid());
    if (job_id >= 0 && step_id >= 0 && step_id < FIRST_SPECIAL_STEP)
        (void)format_into(step, sizeof(step), "%ld", step_id);
    else if (job_id >= 0)
        (void)format_into(step, sizeof(step), "batch");
    /* A requeued job has the same job and step ids again. */
    if (random_hex(token, sizeof(token), err) < 0)
        return NULL;
    (void)format_into(run_id, sizeof(run_id), "%s.%s-%s", job, step, token);
    return allocated(json_pack("{sOsisssssssb}", "address",
                               json_object_get(start->contact, "address"), "port",
                               start->keeper.master_port, "job", job, "step", step, "run_id",
                               run_id, "hide_run_id", false),
                     err);
}

/* Lightning installs its requeue handler only if it does not take the launcher for torchrun. */
static bool lightning_would_requeue(const struct start *start, const struct python *python)
{
    return start->launch->launcher == LAUNCHER_SRUN &&
           env_get(&start->engine.env, "SLURM_NTASKS_PER_NODE") &&
           (python_has_package(python, "lightning") ||
            python_has_package(python, "pytorch_lightning"));
}

static json_t *await_keeper(struct start *start, struct error *err)
{
    static const char awaited[] = "the keeper to load libnccl and make an id";
    struct channel *channel = &start->keeper.channel;
    int64_t give_up = patience_begin(&start->patience, SLACK_NODE);
    json_t *answer;
    int got;

    while ((got = channel_read(channel, &answer, err)) == 0) {
        if (clock_now() >= give_up) {
            (void)patience_give_up(&start->patience, awaited, "--nccl off does without one", err);
            return NULL;
        }
        if (patience_notice_due(&start->patience))
            patience_notice(&start->patience, awaited);
        if (meeting_wait(&start->meeting, channel->fd, POLLIN,
                         earlier(give_up, start->patience.next_notice), err) < 0)
            return NULL;
    }
    if (got < 0)
        error_set(err, STATUS_FAILED,
                  "the keeper died; if no message above says why, libnccl may "
                  "have crashed it, and --nccl off does without that");
    channel_close(channel);
    return answer;
}

static bool nccl_is(const struct options *options, const char *word)
{
    return strcmp(options->nccl ? options->nccl : "auto", word) == 0;
}

static json_t *ask_for_nccl_id(struct start *start, const struct python *python, struct error *err)
{
    const struct options *options = start->options;
    struct strlist libraries = {0}, env = {0};
    json_t *answer = NULL;

    if (nccl_is(options, "on") || (nccl_is(options, "auto") && HAVE_NCCL))
        python_list_nccl(python, &start->engine.env, &libraries);
    else if (!nccl_is(options, "off") && !nccl_is(options, "auto"))
        strlist_add(&libraries, "%s", options->nccl);
    /* The root must listen where the nodes prove that they reach this one. */
    strlist_add_all(&env, start->engine.env.items);
    env_set(&env, "NCCL_SOCKET_FAMILY",
            address_is_ipv6(start->facts.master_addr) ? "AF_INET6" : "AF_INET");
    env_set(&env, "NCCL_SOCKET_IFNAME", NULL);
    strlist_add(&env, "NCCL_SOCKET_IFNAME==%s", start->interface);
    if (strlist_check(&libraries, err) == 0 && strlist_check(&env, err) == 0 &&
        keeper_brief(&start->keeper, start->facts.nodes, json_object_get(start->plan, "processes"),
                     &libraries, &env, patience_begin(&start->patience, SLACK_NODE), err) == 0)
        answer = await_keeper(start, err);
    strlist_free(&libraries);
    strlist_free(&env);
    return answer;
}

static int take_nccl_answer(struct start *start, json_t *answer, struct error *err)
{
    const struct options *options = start->options;
    const char *problem = json_string_value(json_object_get(answer, "problem"));

    if (json_object_get(answer, "id"))
        return json_object_set(start->offer, "nccl", answer) < 0 ? fail_no_memory(err) : 0;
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
    environment_warn_of_late_gpus(start->options, &warnings);
    if (start->facts.per_node)
        launchers_warn_if_unlinked(start->options, &start->engine.env, start->facts.nodes,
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

int offer_make(struct start *start, struct error *err)
{

    struct python python = {0};
    json_t *answer = NULL;
    int result = -1;

    /* The engine is drafted first, since NCCL is to be loaded in its environment. */
    if (!(start->offer = draft_offer(start, err)) || offer_accept(start, err) < 0)
        return -1;
    warn_of_job(start);
    patience_block(&start->patience, "the file system to show the command's Python environment",
                   FILE_ADVICE);
    if (python_find(&start->engine.command, &start->engine.env, &python, err) < 0)
        goto out;
    if (json_object_set_new(start->offer, "hide_run_id",
                            json_boolean(lightning_would_requeue(start, &python))) < 0) {
        error_no_memory(err);
        goto out;
    }
    if ((answer = ask_for_nccl_id(start, &python, err)))
        result = take_nccl_answer(start, answer, err);
out:
    json_decref(answer);
    python_free(&python);
    return result;
}

int offer_accept(struct start *start, struct error *err)
{
    struct facts *facts = &start->facts;
    struct address own;

    if (message_unpack(start->offer, err, "{sssisssssssbs?{sssi}}", "address", &facts->master_addr,
                       "port", &facts->master_port, "job", &facts->job, "step", &facts->step,
                       "run_id", &facts->run_id, "hide_run_id", &facts->hide_run_id, "nccl", "id",
                       &facts->nccl_id, "version", &facts->nccl_version) < 0 ||
        address_toward(facts->master_addr, &own, err) < 0)
        return -1;
    (void)format_into(start->interface, sizeof(start->interface), "%s", own.interface);
    facts->interface = start->interface;
    patience_block(&start->patience, "the file system to show the command", FILE_ADVICE);
    int result = engine_prepare(&start->engine, facts, start->options, &start->inherited->env, err);
    patience_unblock(&start->patience);
    return result;
}
