#include "failover/node_tests.h"

#include "util/clock.h"

enum { AT_ONCE = 32, TIMEOUT_MIN = 10 * SECOND };

struct batch {
    int nodes[AT_ONCE + 1];
    struct srun sruns[AT_ONCE + 1];
    int count;
};

static int add_test(struct supervisor *supervisor, int node, struct batch *batch, struct error *err)
{
    struct srun_line line;

    srun_line_for_helper(supervisor->request, "rankup-test", supervisor->pool->names.items[node],
                         (char *[]){"true", NULL}, &supervisor->inherited->env, &line);
    batch->nodes[batch->count] = node;
    return srun_start(&batch->sruns[batch->count++], &line, true, supervisor->inherited, err);
}

static int await_batch(struct supervisor *supervisor, struct batch *batch, struct error *err)
{
    int64_t deadline =
        supervisor_now(supervisor) + later(supervisor->step.link_timeout / 2, TIMEOUT_MIN);

    for (int i = 0; i < batch->count; i++) {
        while (srun_is_running(&batch->sruns[i]) && supervisor_now(supervisor) < deadline &&
               !supervisor->ended_by) {
            if (supervisor_serve(supervisor, deadline, err) < 0)
                return -1;
        }
    }
    return 0;
}

/* Tests the next nodes from *next on. */
static int run_batch(struct supervisor *supervisor, enum link_state link, int *next,
                     struct error *err)
{
    struct step *step = &supervisor->step;
    int own = supervisor->pool->own, result = 0;
    struct batch batch = {0};

    for (; result == 0 && *next < step->count && batch.count < AT_ONCE; ++*next) {
        if (step->nodes[*next].link == link)
            result = add_test(supervisor, *next, &batch, err);
    }
    int tested = batch.count;
    if (result == 0 && tested && own >= 0)
        result = add_test(supervisor, own, &batch, err);
    if (result == 0)
        result = await_batch(supervisor, &batch, err);
    for (int i = 0; i < batch.count; i++)
        srun_kill(&batch.sruns[i]);
    if (result < 0 || supervisor->ended_by || batch.sruns[tested].status)
        return result;
    for (int i = 0; i < tested; i++) {
        if (batch.sruns[i].status && step->nodes[batch.nodes[i]].link == link)
            step_lose(step, batch.nodes[i], "no task can be started on it",
                      supervisor_now(supervisor));
    }
    return 0;
}

int node_tests_run(struct supervisor *supervisor, enum link_state link, struct error *err)
{
    int result = 0;

    for (int next = 0; result == 0 && next < supervisor->step.count;)
        result = run_batch(supervisor, link, &next, err);
    return result;
}
