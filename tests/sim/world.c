#include "world.h"

#include <signal.h>
#include <stdio.h>

#include "../unit/unit.h"
#include "util/memory.h"

enum {
    GRACE = 30 * SECOND,
    LINK_DELAY_MAX = 100,
    /* Until then the ranks need each other. Each then works on alone for a while. */
    COLLECTIVES_TIME = 100 * SECOND,
    ALONE_TIME_MAX = 20 * SECOND,
    COLLECTIVE_TIMEOUT = 10 * MINUTE,
    HANG_TIME = 2 * HOUR,
    STEPS_MAX = 1000000,
};

enum engine { ENGINE_NONE, ENGINE_WORKING, ENGINE_WAITING, ENGINE_STUCK, ENGINE_DYING };

/* A watcher and its engine. */
struct rank {
    int attempt;
    enum engine engine;
    int epoch; /* a change calls off the engine's planned end */
    int64_t silent_since, waits_since;
    bool has_started, gave_0, is_stopping, has_cleared, was_signalled;
    bool is_blocked, is_dead, is_unstartable, dies_slowly, saves_slowly;
};

enum happening_type {
    TO_CONTROL,
    TO_NODE,
    ENGINE_STARTS,
    ENGINE_ENDS,
    SLOW_NOTICE,
    LONG_WAIT,
    FAULT_STRIKES
};

struct happening {
    int64_t time, order;
    enum happening_type type;
    int index; /* a rank, a node or a fault */
    int epoch;
    struct event event;
    struct message message;
};

static struct world {
    const struct scenario *scenario;
    uint64_t seed;
    bool trace;
    int64_t now, attempt_began;
    struct control *control;
    struct happening *heap;
    size_t count, capacity;
    int64_t order;
    bool entered[PHASES], is_mute, is_broken, has_final_report;
    int exits;
    struct outcome outcome;
    struct rank ranks[RANKS_MAX];
    int64_t up_at[RANKS_MAX], down_at[RANKS_MAX]; /* each link's last delivery */
} world;

static int64_t chance(int64_t bound)
{
    return random_below(&world.seed, (int)bound);
}

static void require(bool holds, const char *rule)
{
    if (!holds && !world.outcome.problem)
        world.outcome.problem = rule;
}

static bool is_before(const struct happening *a, const struct happening *b)
{
    return a->time < b->time || (a->time == b->time && a->order < b->order);
}

static void schedule(int64_t time, struct happening happening)
{
    size_t at = world.count++;

    if (world.count > world.capacity) {
        world.capacity = 2 * world.count;
        world.heap = must_have(reallocarray(world.heap, world.capacity, sizeof(*world.heap)));
    }
    happening.time = time;
    happening.order = world.order++;
    for (; at && is_before(&happening, &world.heap[(at - 1) / 2]); at = (at - 1) / 2)
        world.heap[at] = world.heap[(at - 1) / 2];
    world.heap[at] = happening;
}

static struct happening take_next(void)
{
    const struct happening next = world.heap[0], last = world.heap[--world.count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < world.count; at = child) {
        child += child + 1 < world.count && is_before(&world.heap[child + 1], &world.heap[child]);
        if (!is_before(&world.heap[child], &last))
            break;
        world.heap[at] = world.heap[child];
    }
    world.heap[at] = last;
    return next;
}

/* A link delays, but keeps the order. */
static int64_t travel(int64_t *last_delivery)
{
    return *last_delivery = later(*last_delivery, world.now + chance(LINK_DELAY_MAX));
}

static int node_of(int rank)
{
    return rank / world.scenario->per_node;
}

static void send_up(int rank, struct message message)
{
    message.rank = rank;
    message.attempt = world.ranks[rank].attempt;
    if (!world.ranks[rank].is_dead && !world.ranks[rank].is_blocked)
        schedule(travel(&world.up_at[node_of(rank)]),
                 (struct happening){.type = TO_CONTROL, .message = message});
}

static void plan_end(int rank, enum engine engine, int64_t delay, struct engine_exit exit)
{
    struct rank *model = &world.ranks[rank];

    model->engine = engine;
    schedule(world.now + delay, (struct happening){.type = ENGINE_ENDS,
                                                   .index = rank,
                                                   .epoch = ++model->epoch,
                                                   .message.exit = exit});
}

static void clear_if_due(int rank)
{
    struct rank *model = &world.ranks[rank];

    if (!model->is_stopping || !model->has_started || model->engine != ENGINE_NONE ||
        model->has_cleared)
        return;
    model->has_cleared = true;
    send_up(rank, (struct message){.type = MESSAGE_CLEARED});
}

static void end_engine(int rank, struct engine_exit exit)
{
    struct rank *model = &world.ranks[rank];

    /* As a watcher sees it. */
    if (model->is_stopping && exit.signal == SIGSEGV)
        exit.blame = BLAME_LATE_CRASH;
    else if (model->was_signalled && !model->is_stopping)
        exit.blame = BLAME_TOLD;
    exit.late = model->is_stopping;
    require(exit.blame != BLAME_TIMEOUT || !world.scenario->has_probes ||
                !world.scenario->options.stall_timeout || model->is_blocked,
            "--stall-timeout comes before a collective's own time-out");
    model->engine = ENGINE_NONE;
    model->gave_0 = exit.blame == BLAME_NONE && !model->is_dead && !model->is_blocked;
    send_up(rank, (struct message){.type = MESSAGE_EXITED, .exit = exit});
    clear_if_due(rank);
}

static void await_peer(int rank, bool notices)
{
    struct engine_exit exit = {
        .blame = notices ? BLAME_PEER : BLAME_TIMEOUT, .code = 1, .waited = true};

    world.ranks[rank].silent_since = world.now + 2L * LINK_DELAY_MAX + chance(SECOND);
    plan_end(rank, ENGINE_WAITING,
             notices ? chance(2L * SECOND) : COLLECTIVE_TIMEOUT + chance(3L * SECOND), exit);
    world.ranks[rank].waits_since = world.now;
    if (world.scenario->has_probes)
        schedule(
            world.now + watch_notice_time(&world.scenario->options),
            (struct happening){.type = LONG_WAIT, .index = rank, .epoch = world.ranks[rank].epoch});
}

static bool needs_peers(void)
{
    return world.now < world.attempt_began + COLLECTIVES_TIME;
}

static void break_collectives(bool closes_connections)
{
    if (!needs_peers())
        return;
    world.is_broken = true;
    for (int rank = 0; rank < world.scenario->size; rank++) {
        if (world.ranks[rank].engine == ENGINE_WORKING && !world.ranks[rank].is_stopping)
            await_peer(rank, closes_connections && world.scenario->peers_notice);
    }
}

static void blame(int first, int last)
{
    world.outcome.first_culprit = first;
    world.outcome.last_culprit = last;
}

static void start_engine(int rank)
{
    struct rank *model = &world.ranks[rank];

    if (model->is_dead || model->is_blocked)
        return;
    model->has_started = true;
    if (model->was_signalled || model->is_stopping) {
        end_engine(rank, (struct engine_exit){.blame = BLAME_TOLD});
    } else if (model->is_unstartable) {
        blame(rank, rank);
        end_engine(rank, (struct engine_exit){.blame = BLAME_UNSTARTED, .code = STATUS_NOT_FOUND});
        break_collectives(false);
    } else {
        send_up(rank, (struct message){.type = MESSAGE_STARTED, .pid = 1});
        plan_end(rank, ENGINE_WORKING, COLLECTIVES_TIME + chance(ALONE_TIME_MAX),
                 (struct engine_exit){.blame = BLAME_NONE});
        if (world.is_broken)
            await_peer(rank, false);
    }
}

static void begin_attempt(int rank, int attempt)
{
    struct rank *model = &world.ranks[rank];

    model->attempt = attempt;
    model->has_started = model->gave_0 = model->is_stopping = model->has_cleared = false;
    schedule(world.now + chance(SECOND), (struct happening){.type = ENGINE_STARTS, .index = rank});
}

/* It answers a signal at once, after a checkpoint, or only to SIGKILL. */
static void signal_engine(int rank, int64_t wait, int64_t grace)
{
    const int64_t kill_after = wait + grace;
    const int64_t delays[] = {wait + chance(100), wait + chance(GRACE), kill_after};
    struct rank *model = &world.ranks[rank];
    int64_t delay = model->dies_slowly ? kill_after + SIGKILL_TIMEOUT - SECOND : delays[chance(3)];

    if (model->engine == ENGINE_NONE || model->engine == ENGINE_DYING)
        return;
    plan_end(rank, model->engine, delay,
             (struct engine_exit){.blame = BLAME_TOLD, .code = 128 + SIGTERM});
    if (model->dies_slowly)
        schedule(world.now + kill_after + SIGKILL_NOTICE,
                 (struct happening){.type = SLOW_NOTICE, .index = rank, .epoch = model->epoch});
}

static void answer_inquiry(int rank, int serial)
{
    const struct rank *model = &world.ranks[rank];
    int64_t silent =
        model->engine == ENGINE_WORKING ? 0 : later(world.now - model->silent_since, 0);
    bool waits = world.scenario->has_probes && model->engine == ENGINE_WAITING;

    send_up(rank, (struct message){
                      .type = MESSAGE_LIVENESS,
                      .liveness = {.serial = serial,
                                   .silent = silent,
                                   .snapshot.waited =
                                       waits ? later(world.now - model->waits_since, 1) : 0}});
}

static void obey(int rank, const struct message *order)
{
    struct rank *model = &world.ranks[rank];

    if (model->is_dead || model->is_blocked)
        return;
    if (order->type == MESSAGE_INQUIRY) {
        answer_inquiry(rank, order->inquiry.serial);
    } else if (order->type == MESSAGE_FORWARD_SIGNAL) {
        model->was_signalled = true;
        signal_engine(rank, 0, 3L * MINUTE);
    } else if (order->type == MESSAGE_STOP) {
        model->is_stopping = true;
        bool saves = model->saves_slowly && world.scenario->resumes;
        if (saves)
            send_up(rank, (struct message){.type = MESSAGE_SAVING, .checkpoint = "step-1"});
        signal_engine(rank, saves ? order->save_time : 0, GRACE);
        clear_if_due(rank);
    } else if (order->type == MESSAGE_RESTART) {
        begin_attempt(rank, order->attempt);
    }
}

/* For faults that take these ranks' watchers away. */
static void lose_watchers(int first, int last, bool are_killed)
{
    bool had_work = false;

    for (struct rank *model = &world.ranks[first]; model <= &world.ranks[last]; model++) {
        had_work |= !model->gave_0;
        model->is_blocked = true;
        model->is_dead |= are_killed;
        if (are_killed) {
            model->engine = ENGINE_NONE;
            model->epoch++;
        }
    }
    if (had_work)
        blame(first, last);
    if (had_work && (are_killed || !world.ranks[first].has_started))
        break_collectives(are_killed);
}

static void lose_node(int node)
{
    int per_node = world.scenario->per_node;
    /* The keeper's death shows at once, and the node's only at the link's time-out. */
    int64_t noticed_at = travel(&world.up_at[node]) + (chance(2) ? 0 : MINUTE);

    lose_watchers(node * per_node,
                  (int)earlier((int64_t)(node + 1) * per_node, world.scenario->size) - 1, true);
    schedule(noticed_at, (struct happening){
                             .type = TO_CONTROL,
                             .event = {.type = EVENT_NODE_LOST, .problem = "gone", .node = node}});
}

static void fail_engine(enum fault_kind kind, int rank)
{
    const struct engine_exit crash = {.blame = BLAME_OWN, .code = 128 + SIGSEGV, .signal = SIGSEGV};
    const struct engine_exit success = {.blame = BLAME_NONE};

    if (world.ranks[rank].engine != ENGINE_WORKING ||
        (kind != FAULT_CRASH &&
         (!needs_peers() || world.scenario->size == 1 || world.ranks[rank].is_stopping)))
        return;
    blame(rank, rank);
    world.ranks[rank].silent_since = world.now;
    /* A GPU's memory may take seconds to be freed. */
    if (kind == FAULT_CRASH)
        plan_end(rank, ENGINE_DYING, chance(2) ? 0 : chance(5L * SECOND), crash);
    else
        plan_end(rank, ENGINE_STUCK, kind == FAULT_HANG ? HANG_TIME : 0, success);
    break_collectives(kind == FAULT_CRASH);
}

/* Only --hang-timeout looks for a watcher that blocks once its engine runs. */
static bool may_block(int rank)
{
    return world.scenario->options.hang_timeout || !world.ranks[rank].has_started ||
           world.ranks[rank].is_stopping;
}

static void strike(const struct fault *fault)
{
    int rank = fault->rank;
    bool all_may_block = true;

    if (world.trace)
        printf("%8.3f fault %d strikes rank %d\n", (double)world.now / SECOND, fault->kind, rank);
    world.outcome.struck[fault->kind][world.control->phase] = true;
    switch (fault->kind) {
    case FAULT_UNSTARTABLE:
        world.ranks[rank].is_unstartable = true;
        break;
    case FAULT_BLOCKED_WATCHER:
        if (may_block(rank))
            lose_watchers(rank, rank, false);
        break;
    case FAULT_ALL_BLOCKED:
        for (int other = 0; other < world.scenario->size; other++)
            all_may_block &= may_block(other);
        if (all_may_block)
            lose_watchers(0, world.scenario->size - 1, false);
        break;
    case FAULT_KILLED_WATCHER:
        if (!world.ranks[rank].is_dead)
            schedule(travel(&world.up_at[node_of(rank)]),
                     (struct happening){.type = TO_CONTROL,
                                        .message = {.type = MESSAGE_RANK_LOST, .rank = rank}});
        lose_watchers(rank, rank, true);
        break;
    case FAULT_LOST_NODE:
        lose_node(node_of(rank));
        break;
    case FAULT_SLOW_DEATH:
        world.ranks[rank].dies_slowly = true;
        break;
    case FAULT_SLOW_SAVE:
        world.ranks[rank].saves_slowly = true;
        break;
    case FAULT_TERM:
    case FAULT_WARNING:
        world.ranks[rank].was_signalled = world.outcome.was_signalled = true;
        send_up(rank, (struct message){.type = MESSAGE_SIGNALLED,
                                       .signal = fault->kind == FAULT_TERM ? SIGTERM : SIGUSR1});
        break;
    case FAULT_MUTE_ACTIONS:
        world.is_mute = true;
        break;
    default:
        fail_engine(fault->kind, rank);
    }
}

static void check_exit(int status)
{
    world.exits++;
    world.outcome.status = status;
    for (int rank = 0; status == 0 && rank < world.scenario->size; rank++)
        require(world.ranks[rank].gave_0, "status 0 only if all ranks gave 0");
    for (int rank = 0; rank < world.scenario->size; rank++) {
        const struct rank *model = &world.ranks[rank];
        require(!control_job(world.control)->ranks[rank].lost || model->is_blocked,
                "a rank that answers is not given up on, however slow its save or its death");
    }
    require(!world.scenario->reports || world.has_final_report, "the last report is final");
}

static void check_restart(void)
{
    for (const struct rank *model = world.ranks; model < world.ranks + world.scenario->size;
         model++)
        require(model->engine == ENGINE_NONE && model->has_cleared, "attempts never overlap");
    require(!control_job(world.control)->outside_signal, "no restart after a signal");
    require(control_job(world.control)->attempt <= world.scenario->options.restarts,
            "no restart beyond --restarts");
    world.is_broken = false;
    world.attempt_began = world.now;
}

static void trace_message(const char *direction, const struct message *message)
{
    json_t *json = message_pack(message);
    char *text = json_dumps(json, JSON_COMPACT);

    printf("%8.3f %s %s\n", (double)world.now / SECOND, direction, text);
    free(text);
    json_decref(json);
}

static void execute(const struct action *action)
{
    static const enum event_type results[] = {[ACTION_RENEW] = EVENT_RENEWED,
                                              [ACTION_FIND_CHECKPOINT] = EVENT_CHECKPOINT_FOUND,
                                              [ACTION_FIND_SAVE] = EVENT_SAVE_FOUND,
                                              [ACTION_ASK_SLURM] = EVENT_SLURM_ANSWERED,
                                              [ACTION_WRITE_REPORT] = EVENT_REPORT_WRITTEN,
                                              [ACTION_REQUEUE] = EVENT_REQUEUED};
    const struct job_state *job = control_job(world.control);
    struct event result = {.type = results[action->type], .checkpoint = {0}};

    require(world.exits == 0, "one exit, and nothing after it");
    if (world.trace && action->type == ACTION_SEND)
        trace_message("sends", &action->message);
    else if (world.trace)
        printf("%8.3f action %d %s\n", (double)world.now / SECOND, action->type,
               action->text ? action->text : "");
    if (action->type == ACTION_LOG)
        return;
    if (action->type == ACTION_WRITE_REPORT)
        world.has_final_report = job->attempt_ended && !job->will_restart;
    if (result.type == EVENT_SLURM_ANSWERED)
        result.slurm = (struct slurm_answer){(enum slurm_state)chance(SLURM_ENDING + 1),
                                             (enum slurm_state)chance(SLURM_ENDING + 1),
                                             (enum cause)chance(CAUSES), .time_left = chance(HOUR)};
    if (result.type == EVENT_SAVE_FOUND)
        result.save = chance(3) ? "step-1" : NULL;
    if (result.type == EVENT_CHECKPOINT_FOUND)
        result.checkpoint = (struct checkpoint_choice){"step-1", .stamp = 1 + chance(2)};
    if (action->type != ACTION_SEND) {
        schedule(world.now + chance(SECOND),
                 (struct happening){.type = TO_CONTROL, .event = result});
        return;
    }
    if (action->message.type == MESSAGE_DONE)
        check_exit(action->message.done.status);
    if (action->message.type == MESSAGE_RESTART)
        check_restart();
    for (int node = 0; node <= node_of(world.scenario->size - 1); node++)
        schedule(travel(&world.down_at[node]),
                 (struct happening){.type = TO_NODE, .index = node, .message = action->message});
}

static void arm_faults(void)
{
    enum phase phase = world.control->phase;

    if (phase == PHASE_DONE || world.entered[phase])
        return;
    world.entered[phase] = true;
    for (int i = 0; i < world.scenario->fault_count; i++) {
        if (world.scenario->faults[i].phase == phase)
            schedule(world.now + world.scenario->faults[i].delay,
                     (struct happening){.type = FAULT_STRIKES, .index = i});
    }
}

static void step(const struct event *event)
{
    const struct job_state *job = control_job(world.control);
    struct actions actions = {0};

    if (world.trace && event->type == EVENT_MESSAGE)
        trace_message("hears", event->message);
    else if (world.trace)
        printf("%8.3f event %d\n", (double)world.now / SECOND, event->type);
    control_step(world.control, event, (struct instant){world.now, world.now + HOUR}, &actions);
    for (size_t i = 0; i < actions.count; i++)
        execute(&actions.items[i]);
    actions_free(&actions);
    if (job->attempt == 0)
        world.outcome.blamed = job->first.rank;
    arm_faults();
}

static void happen(struct happening *next)
{
    int per_node = world.scenario->per_node;
    bool is_current = next->epoch == world.ranks[next->index].epoch;

    switch (next->type) {
    case TO_CONTROL:
        if (next->event.type == EVENT_MESSAGE)
            next->event.message = &next->message;
        if (!world.is_mute || next->event.type <= EVENT_NODE_LOST)
            step(&next->event);
        break;
    case TO_NODE:
        for (int rank = next->index * per_node;
             rank < world.scenario->size && node_of(rank) == next->index; rank++)
            obey(rank, &next->message);
        break;
    case ENGINE_STARTS:
        start_engine(next->index);
        break;
    case ENGINE_ENDS:
        if (is_current && world.ranks[next->index].engine == ENGINE_WORKING)
            world.ranks[next->index].silent_since = world.now;
        if (is_current)
            end_engine(next->index, next->message.exit);
        break;
    case SLOW_NOTICE:
        if (is_current)
            send_up(next->index, (struct message){.type = MESSAGE_SLOW_TO_DIE});
        break;
    case LONG_WAIT:
        if (is_current)
            send_up(next->index, (struct message){.type = MESSAGE_STALLED});
        break;
    case FAULT_STRIKES:
        strike(&world.scenario->faults[next->index]);
    }
}

/* Only engines that all run may take as long as they like. */
static bool may_wait_for_good(void)
{
    return world.control->phase == PHASE_RUNNING && !world.scenario->options.hang_timeout &&
           control_job(world.control)->at_stage[RANK_STARTING] == 0;
}

static void run_to_the_end(void)
{
    for (int steps = 0; !control_is_done(world.control) && !world.outcome.problem; steps++) {
        int64_t deadline = control_deadline(world.control);
        require(deadline != NEVER || may_wait_for_good(), "no wait without a timer");
        require((deadline != NEVER || world.count) && steps < STEPS_MAX, "the job ends");
        if (world.count && world.heap[0].time <= deadline) {
            struct happening next = take_next();
            world.now = next.time;
            happen(&next);
        } else if (deadline != NEVER) {
            world.now = later(world.now, deadline);
            step(&(struct event){.type = EVENT_TIMER});
        }
    }
    require(world.exits == 1, "one exit, and nothing after it");
}

struct outcome world_run(const struct scenario *scenario, uint64_t seed, bool trace)
{
    static struct rank_place places[RANKS_MAX];
    const struct control_settings settings = {.options = &scenario->options,
                                              .grace = GRACE,
                                              .start_timeout = 4L * MINUTE,
                                              .report = scenario->reports ? "r.json" : NULL,
                                              .resume_pattern =
                                                  scenario->resumes ? "step-*" : NULL};

    world = (struct world){.scenario = scenario,
                           .seed = seed,
                           .trace = trace,
                           .outcome = {.blamed = -1, .last_culprit = -1}};
    for (int rank = 0; rank < scenario->size; rank++) {
        places[rank] = (struct rank_place){.node = node_of(rank), .host = "h"};
        begin_attempt(rank, 0);
    }
    world.control = control_open(&settings, places, scenario->size, (struct instant){0, HOUR});
    arm_faults();
    run_to_the_end();
    control_close(world.control);
    free(world.heap);
    return world.outcome;
}
