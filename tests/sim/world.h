/* A watched job on a virtual clock: the real controller, with models of all that is around it. */
#ifndef RANKUP_TESTS_SIM_WORLD_H
#define RANKUP_TESTS_SIM_WORLD_H

#include "control/control.h"
#include "control/phase.h"

enum { RANKS_MAX = 1000, FAULTS_MAX = 4, PHASES = PHASE_DONE };

enum fault_kind {
    FAULT_CRASH,
    FAULT_HANG,
    FAULT_LEAVE, /* early, with 0 */
    FAULT_UNSTARTABLE,
    FAULT_BLOCKED_WATCHER,
    FAULT_ALL_BLOCKED, /* every watcher */
    FAULT_KILLED_WATCHER,
    FAULT_LOST_NODE,
    FAULT_SLOW_DEATH,
    FAULT_SLOW_SAVE, /* the rank is writing a checkpoint whenever it is to be stopped */
    FAULT_TERM,
    FAULT_WARNING,
    FAULT_MUTE_ACTIONS, /* from then on, no slow work answers */
    FAULT_KINDS,
};

/* It strikes that long after the controller has first entered that phase. */
struct fault {
    enum fault_kind kind;
    int rank;
    enum phase phase;
    int64_t delay;
};

struct scenario {
    int size, per_node;
    struct watch_options options;
    bool reports, resumes, has_probes;
    bool peers_notice; /* a lost peer at once, as gloo does; else they wait, as NCCL does */
    struct fault faults[FAULTS_MAX];
    int fault_count;
};

struct outcome {
    const char *problem; /* the first rule that the controller broke, or NULL */
    int status;
    int blamed; /* for attempt 0, or -1 */
    /* The ranks that a fault has really made fail. None if the last is below the first. */
    int first_culprit, last_culprit;
    bool was_signalled;
    bool struck[FAULT_KINDS][PHASES];
};

/* With trace, prints each event and action. */
struct outcome world_run(const struct scenario *scenario, uint64_t seed, bool trace);

#endif
