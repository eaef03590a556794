/* Runs the controller through seeded jobs and faults. SEED=N runs one, and prints its events. */
#include "unit.h"

#include <signal.h>

#include "../sim/world.h"

enum { SEEDS = 10000 };

static int draw_size(uint64_t *seed)
{
    int class = random_below(seed, 100);

    return class == 0 ? RANKS_MAX
                      : 1 + random_below(seed, class < 3    ? RANKS_MAX
                                               : class < 15 ? 64
                                                            : 6);
}

/* The first of several faults opens the way to the phase in which the second strikes. */
static enum fault_kind draw_opener(enum phase phase, uint64_t *seed)
{
    if (phase == PHASE_SIGNALLED || phase == PHASE_LISTING || phase == PHASE_ASKING_SLURM ||
        phase == PHASE_REQUEUEING)
        return FAULT_WARNING;
    return phase == PHASE_DIAGNOSING && random_below(seed, 2) ? FAULT_HANG : FAULT_CRASH;
}

static struct scenario draw_scenario(uint64_t *seed)
{
    static const int delays[] = {1, 50, 2 * SECOND, 2 * MINUTE};
    struct scenario scenario = {.size = draw_size(seed),
                                .options.requeue_signals = SIGNAL_BIT(SIGUSR1)};
    struct fault *faults = scenario.faults;

    scenario.per_node = 1 + random_below(seed, 8);
    scenario.options.restarts = random_below(seed, 3);
    scenario.options.hang_timeout = random_below(seed, 2) ? 5 * MINUTE : 0;
    scenario.options.requeue_signals |= random_below(seed, 2) ? SIGNAL_BIT(SIGTERM) : 0;
    scenario.reports = random_below(seed, 4);
    scenario.resumes = random_below(seed, 2);
    scenario.peers_notice = random_below(seed, 2);
    scenario.fault_count =
        random_below(seed, 3) ? 2 + random_below(seed, FAULTS_MAX - 1) : random_below(seed, 20) > 0;
    for (int i = 0; i < scenario.fault_count; i++) {
        bool may_be_late = i > 0 || (scenario.fault_count == 1 && random_below(seed, 4) == 0);
        faults[i].kind = (enum fault_kind)random_below(seed, FAULT_KINDS);
        faults[i].rank = random_below(seed, scenario.size);
        faults[i].phase = may_be_late ? (enum phase)random_below(seed, PHASES) : PHASE_RUNNING;
        faults[i].delay = random_below(seed, delays[random_below(seed, COUNT_OF(delays))]);
    }
    if (scenario.fault_count > 1 && random_below(seed, 4)) {
        faults[0].kind = draw_opener(faults[1].phase, seed);
        faults[0].delay = SECOND + random_below(seed, MINUTE);
    }
    if (scenario.fault_count > 2 && faults[1].phase == PHASE_ASKING_SLURM &&
        random_below(seed, 2)) {
        faults[0].kind = FAULT_CRASH;
        faults[2] = (struct fault){FAULT_TERM, faults[2].rank, PHASE_STOPPING, 0};
    }
    scenario.options.stall_timeout = random_below(seed, 2) ? 3 * MINUTE : 0;
    scenario.has_probes = random_below(seed, 2);
    return scenario;
}

/* What can be said of a job that had one fault at most. */
static const char *judge_lone_fault(const struct outcome *outcome)
{
    if (outcome->last_culprit >= 0)
        return outcome->blamed >= outcome->first_culprit && outcome->blamed <= outcome->last_culprit
                   ? NULL
                   : "a lone fault is the one blamed";
    if (outcome->blamed >= 0)
        return "no rank is blamed where none failed";
    return outcome->status == 0 || outcome->was_signalled ? NULL : "a sound job gives 0";
}

static struct outcome run_seed(long number, bool trace)
{
    uint64_t seed = (uint64_t)number * 0x9e3779b97f4a7c15;
    const struct scenario scenario = draw_scenario(&seed);
    struct outcome outcome = world_run(&scenario, seed, trace);

    if (!outcome.problem && scenario.fault_count <= 1)
        outcome.problem = judge_lone_fault(&outcome);
    return outcome;
}

TEST(the_controller_keeps_its_rules_whatever_strikes_in_whichever_phase)
{
    const char *only = getenv("SEED");
    long first = only ? strtol(only, NULL, 10) : 1, last = only ? first : SEEDS;
    bool struck[FAULT_KINDS][PHASES] = {0};

    for (long number = first; number <= last; number++) {
        const struct outcome outcome = run_seed(number, only != NULL);
        if (outcome.problem && !only)
            (void)run_seed(number, true);
        if (outcome.problem)
            fail_msg("seed %ld breaks the rule: %s", number, outcome.problem);
        for (int cell = 0; cell < FAULT_KINDS * PHASES; cell++)
            struck[cell / PHASES][cell % PHASES] |= outcome.struck[cell / PHASES][cell % PHASES];
    }
    for (int cell = 0; !only && cell < FAULT_KINDS * PHASES; cell++) {
        if (!struck[cell / PHASES][cell % PHASES])
            fail_msg("no seed has fault %d in phase %d", cell / PHASES, cell % PHASES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_controller_keeps_its_rules_whatever_strikes_in_whichever_phase),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
