#include "check/stages.h"

#include <strings.h>

#include "engine/python.h"
#include "lib/bounded.h"
#include "lib/communicator.h"
#include "util/clock.h"
#include "util/json.h"

enum { GROUP_MESSAGE = 64 * MIB, NO_GROUP = -1 /* NCCL_SPLIT_NOCOLOR */ };

/* A link may idle at a low speed, so the first copies only wake it. A second look is longer. */
enum { COPY_TRIALS = 8, COPY_TRIALS_AGAIN = 100 };

static const size_t message_sizes[] = {1 << 10, 32 << 10, MIB, 16L * MIB, LARGEST_MESSAGE};

/* What a stage's thread works on and measures. */
struct work {
    struct check_run *run;
    const struct gpu *gpu;
    int group;
    struct timing timings[COUNT_OF(message_sizes)];
};

/* A stage that compares speeds. */
struct comparison {
    /* Adds the rank's figures, the same ones each time. It fails on all ranks or on none. */
    int (*measure)(struct check_run *run, json_t *figures, struct error *err);
    const char *advice;
};

static void run_bounded(int (*call)(void *, struct error *), struct work *work, const char *stuck,
                        struct error *problem)
{
    if (!problem->status)
        (void)bounded_run(call, work, sizeof(*work), stuck, work->run->deadline, problem);
}

/* Ends a stage on all ranks together. */
static int barrier(struct check_run *run, const char *purpose, const struct error *problem,
                   struct error *err)
{
    struct round round = {.purpose = purpose, .report = json_object(), .problem = problem};

    return check_run_agree(run, round, err);
}

/* Loads the libraries that the program would, as the keeper finds them. */
static int load(void *state, struct error *err)
{
    struct check_run *run = ((struct work *)state)->run;
    struct strlist nccl = {0}, runtimes = {0};
    struct command command = {0};
    struct python python = {0};
    int result = run->program ? command_find(run->program, &run->env, &command, err) : 0;

    if (result == 0) {
        python_find(&command, &run->env, &python);
        if (strcasecmp(run->nccl, "auto") == 0 || strcasecmp(run->nccl, "on") == 0)
            python_list_nccl(&python, &run->env, &nccl);
        else
            strlist_add(&nccl, "%s", run->nccl);
        python_list_cuda_runtimes(&python, &run->env, &runtimes);
        result = toolkit_load(&run->toolkit, &nccl, &runtimes, err);
    }
    strlist_free(&nccl);
    strlist_free(&runtimes);
    python_free(&python);
    command_free(&command);
    return result;
}

static int prepare(void *state, struct error *err)
{
    struct check_run *run = ((struct work *)state)->run;

    for (int i = 0; i < run->identity.job.device_count; i++) {
        run->gpus[i] = (struct gpu){.toolkit = &run->toolkit,
                                    .device = run->identity.devices[i],
                                    .pci = run->identity.pci[i]};
        if (gpu_prepare(&run->gpus[i], err) < 0)
            return -1;
    }
    return 0;
}

static int check_start(struct check_run *run, struct error *err)
{
    struct work work = {.run = run};
    struct error problem = {0};

    run_bounded(load, &work, "stuck loading NVIDIA's libraries; check the mounts there", &problem);
    run_bounded(prepare, &work, "stuck starting CUDA; check nvidia-smi and the kernel log there",
                &problem);
    return barrier(run, "back from starting CUDA", &problem, err);
}

static void add_figure(json_t *figures, const char *what, const char *kind, double speed)
{
    (void)json_array_append_new(figures,
                                json_pack("{sssssf}", "what", what, "kind", kind, "speed", speed));
}

static double speed_of(const json_t *figure)
{
    return json_number_value(json_object_get(figure, "speed"));
}

static json_t *show_figures(const struct check_run *run, const json_t *reports, struct error *err)
{
    struct text table = {0};

    for (size_t rank = 0; rank < json_array_size(reports); rank++) {
        const json_t *figures = json_array_get(reports, rank);
        for (size_t i = 0; i < json_array_size(figures); i++) {
            const json_t *figure = json_array_get(figures, i);
            text_add(&table, "rank %zu on %s: %s at %.3g GB/s\n", rank,
                     json_string_value(json_array_get(run->collective.hosts, rank)),
                     string_in(figure, "what"), speed_of(figure));
        }
    }
    return check_run_show(run, &table, err);
}

static json_t *evaluate_figures(const struct collective *collective, const json_t *reports,
                                void *context, struct error *err)
{
    const struct check_run *run = context;
    struct text slow = {0};
    json_t *verdict = NULL;

    if (evaluate_speeds(collective->hosts, reports, run->comparison->advice, &slow, err) < 0)
        goto out;
    if (slow.length && !run->again) {
        verdict = json_pack("{sb}", "again", true);
    } else if ((verdict = show_figures(run, reports, err)) && check_run_warn(run, &slow, err) < 0) {
        json_decref(verdict);
        verdict = NULL;
    }
out:
    text_free(&slow);
    return verdict;
}

/* Measures, and gives the verdict on the better of each figure and its earlier one in best. */
static json_t *measure_and_evaluate(struct check_run *run, json_t *best, struct error *err)
{
    struct round round = {.purpose = "with its measurements", .evaluate = evaluate_figures};
    json_t *figures = json_array();
    int result = run->comparison->measure(run, figures, err);

    for (size_t i = 0; i < json_array_size(figures); i++) {
        json_t *figure = json_array_get(figures, i), *earlier = json_array_get(best, i);
        if (!earlier)
            (void)json_array_append(best, figure);
        else if (speed_of(figure) > speed_of(earlier))
            (void)json_array_set(best, i, figure);
    }
    json_decref(figures);
    if (result < 0)
        return NULL;
    round.report = json_incref(best);
    return check_run_ask(run, round, err);
}

static int compare(struct check_run *run, const struct comparison *comparison, struct error *err)
{
    json_t *best = json_array();
    int result;

    run->comparison = comparison;
    do {
        json_t *verdict = measure_and_evaluate(run, best, err);
        result = verdict ? 0 : -1;
        run->again = flag_in(verdict, "again");
        json_decref(verdict);
    } while (run->again);
    json_decref(best);
    return result;
}

static int time_copies(void *state, struct error *err)
{
    struct work *work = state;

    if (gpu_select(work->gpu, err) < 0)
        return -1;
    return gpu_time_copies(work->gpu, work->run->again ? COPY_TRIALS_AGAIN : COPY_TRIALS,
                           &work->timings[0], &work->timings[1], err);
}

static void measure_copies(struct check_run *run, json_t *figures, struct error *problem)
{
    static const char *const directions[] = {"from", "to"};

    for (int i = 0; i < run->identity.job.device_count; i++) {
        const struct gpu *gpu = &run->gpus[i];
        struct work work = {.run = run, .gpu = gpu};
        run_bounded(time_copies, &work, "stuck copying to a GPU; check the kernel log there",
                    problem);
        for (size_t way = 0; way < COUNT_OF(directions); way++) {
            char what[128], kind[64];
            (void)format_into(what, sizeof(what), "GPU %d%s%s%s copies %s the host", gpu->device,
                              gpu->pci[0] ? " (" : "", gpu->pci, gpu->pci[0] ? ")" : "",
                              directions[way]);
            (void)format_into(kind, sizeof(kind), "%s %s", directions[way], run->model);
            add_figure(figures, what, kind, work.timings[way].speed);
        }
    }
}

/* A node's ranks take turns, since GPUs may share a link to the host. */
static int measure_copies_in_turn(struct check_run *run, json_t *figures, struct error *err)
{
    struct error problem = {0};

    for (int turn = 0; turn < run->shape.most_local_ranks; turn++) {
        if (turn == run->identity.job.local_rank)
            measure_copies(run, figures, &problem);
        if (barrier(run, "back from copying", &problem, err) < 0)
            return -1;
    }
    return 0;
}

/* It never uses the keeper's id, which is the engine's. */
static int check_communicator(struct check_run *run, struct error *err)
{
    struct request request = {.nccl = run->toolkit.nccl,
                              .cuda = run->toolkit.cuda,
                              .deadline = run->deadline,
                              .init_limit = run->deadline - clock_now()};
    struct error problem = {0};
    bool alone;

    if (communicator_open(&run->collective, &request, &run->comm, &alone, &problem) < 0 && !alone) {
        *err = problem;
        return -1;
    }
    return barrier(run, "back from starting NCCL", &problem, err);
}

static int time_group(void *state, struct error *err)
{
    struct work *work = state;
    const struct check_run *run = work->run;
    const struct toolkit *toolkit = &run->toolkit;
    struct ncclComm *part = NULL;

    if (gpu_select(work->gpu, err) < 0 ||
        nccl_check(&toolkit->nccl, "ncclCommSplit",
                   toolkit->split(run->comm, work->group, run->identity.job.rank, &part, NULL),
                   err) < 0)
        return -1;
    if (work->group == NO_GROUP)
        return 0;
    if (gpu_time_all_reduce(work->gpu, part, GROUP_MESSAGE, &work->timings[0], err) < 0 ||
        gpu_verify_sums(work->gpu, part, err) < 0)
        return -1;
    return nccl_check(&toolkit->nccl, "ncclCommDestroy", toolkit->destroy(part), err);
}

static int measure_node(struct check_run *run, json_t *figures, struct error *err)
{
    const struct rankup_job *job = &run->identity.job;
    struct work work = {.run = run, .gpu = run->gpus, .group = job->node_rank};
    struct error problem = {0};
    char kind[64];

    run_bounded(time_group, &work, "stuck in an all-reduce within the node; check its kernel log",
                &problem);
    (void)format_into(kind, sizeof(kind), "%d %s", job->local_world_size, run->model);
    if (job->local_rank == 0 && job->local_world_size > 1)
        add_figure(figures, "the node all-reduces among its own GPUs", kind, work.timings[0].speed);
    return barrier(run, "back from an all-reduce within the node", &problem, err);
}

/* A slow node slows both its pairs, and each of its neighbours has a good one left. */
static int measure_pairs(struct check_run *run, json_t *figures, struct error *err)
{
    const struct rankup_job *job = &run->identity.job;
    struct error problem = {0};
    double best = 0;

    for (int pass = 0; pass < PAIR_PASSES; pass++) {
        struct work work = {.run = run,
                            .gpu = run->gpus,
                            .group = evaluate_pair_of(job->node_rank, job->nodes, pass)};
        run_bounded(time_group, &work, "stuck in an all-reduce of two nodes; check ibstat on both",
                    &problem);
        if (work.timings[0].speed > best)
            best = work.timings[0].speed;
        if (pass == PAIR_PASSES - 1 && job->local_rank == 0)
            add_figure(figures, "the node all-reduces with the better of two other nodes", "",
                       best);
        if (barrier(run, "back from an all-reduce of two nodes", &problem, err) < 0)
            return -1;
    }
    return 0;
}

static int verify_job(void *state, struct error *err)
{
    const struct work *work = state;

    return gpu_select(work->gpu, err) < 0 ? -1 : gpu_verify_sums(work->gpu, work->run->comm, err);
}

static int time_job(void *state, struct error *err)
{
    struct work *work = state;
    const struct check_run *run = work->run;

    if (gpu_select(work->gpu, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(message_sizes); i++) {
        if (gpu_time_all_reduce(work->gpu, run->comm, message_sizes[i], &work->timings[i], err))
            return -1;
    }
    return nccl_check(&run->toolkit.nccl, "ncclCommDestroy", run->toolkit.destroy(run->comm), err);
}

/* A report has a pair of seconds and GB/s for each size. */
static json_t *show_bandwidth(const struct collective *collective, const json_t *reports, void *run,
                              struct error *err)
{
    struct text table = {0};

    text_add(&table, "all-reduce of %d rank%s:\n%12s %14s %10s\n",
             collective->identity->job.world_size, plural(collective->identity->job.world_size),
             "bytes", "microseconds", "bus GB/s");
    for (size_t i = 0; i < COUNT_OF(message_sizes); i++) {
        struct timing slowest = {0};
        for (size_t rank = 0; rank < json_array_size(reports); rank++) {
            const json_t *pair = json_array_get(json_array_get(reports, rank), i);
            struct timing timing = {.seconds = json_number_value(json_array_get(pair, 0)),
                                    .speed = json_number_value(json_array_get(pair, 1))};
            if (timing.seconds > slowest.seconds)
                slowest = timing;
        }
        text_add(&table, "%12zu %14.1f %10.2f\n", message_sizes[i], slowest.seconds * 1e6,
                 slowest.speed);
    }
    return check_run_show(run, &table, err);
}

static int check_job(struct check_run *run, struct error *err)
{
    static const char stuck[] = "stuck in an all-reduce of all ranks; run with NCCL_DEBUG=INFO";
    struct work work = {.run = run, .gpu = run->gpus};
    struct error problem = {0};
    struct round round = {.purpose = "back from an all-reduce of all ranks",
                          .problem = &problem,
                          .evaluate = show_bandwidth};

    run_bounded(verify_job, &work, stuck, &problem);
    if (barrier(run, round.purpose, &problem, err) < 0)
        return -1;
    run_bounded(time_job, &work, stuck, &problem);
    round.report = json_array();
    for (size_t i = 0; !problem.status && i < COUNT_OF(message_sizes); i++)
        (void)json_array_append_new(
            round.report, json_pack("[ff]", work.timings[i].seconds, work.timings[i].speed));
    return check_run_agree(run, round, err);
}

int check_run_gpus(struct check_run *run, struct error *err)
{
    static const struct comparison copies = {
        measure_copies_in_turn, "check its PCIe link with nvidia-smi -q, or --exclude the node"};
    static const struct comparison each_node = {
        measure_node, "check nvidia-smi nvlink -s there, or --exclude the node"};
    static const struct comparison pairs = {measure_pairs,
                                            "check ibstat there, or --exclude the node"};
    int nodes = run->identity.job.nodes;

    if (check_start(run, err) < 0 || compare(run, &copies, err) < 0 ||
        check_communicator(run, err) < 0)
        return -1;
    /* By now all ranks are known to have one version of NCCL. */
    bool in_parts = run->toolkit.split != NULL;
    if (in_parts && nodes > 1 && run->shape.most_local_ranks > 1 &&
        compare(run, &each_node, err) < 0)
        return -1;
    if (in_parts && nodes > 2 && run->shape.alike && compare(run, &pairs, err) < 0)
        return -1;
    return check_job(run, err);
}
