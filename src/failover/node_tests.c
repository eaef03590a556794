#include "failover/node_tests.h"

#include "util/clock.h"

enum { AT_ONCE = 32, TIMEOUT_MIN = 10 * SECOND };

struct node_test {
    struct srun srun;
    int node; /* -1 for a free slot */
    int64_t deadline;
};

static int begin(struct supervisor *supervisor, int node, struct node_test *test, struct error *err)
{
    struct srun_line line;

    srun_line_for_helper(supervisor->request, "rankup-test", supervisor->pool->names.items[node],
                         (char *[]){"true", NULL}, &supervisor->inherited->env, &line);
    test->node = node;
    test->deadline =
        supervisor_now(supervisor) + later(supervisor->step.link_timeout / 2, TIMEOUT_MIN);
    return srun_start(&test->srun, &line, true, supervisor->inherited, err);
}

/* Gives whether it is still under way. */
static bool advance(struct supervisor *supervisor, enum link_state link, struct node_test *test)
{
    int64_t now = supervisor_now(supervisor);

    if (test->node < 0 || (srun_is_running(&test->srun) && now < test->deadline))
        return test->node >= 0;
    srun_kill(&test->srun);
    if (test->srun.status && supervisor->step.nodes[test->node].link == link)
        step_lose(&supervisor->step, test->node, "no task can be started on it", now);
    test->node = -1;
    return false;
}

int node_tests_run(struct supervisor *supervisor, enum link_state link, struct error *err)
{
    const struct step *step = &supervisor->step;
    struct node_test tests[AT_ONCE];
    int next = 0, running = 0, result = 0;

    for (int slot = 0; slot < AT_ONCE; slot++)
        tests[slot] = (struct node_test){.node = -1};
    while (result == 0 && (running || next < step->count) && step->lost_at == NEVER &&
           !supervisor->ended_by) {
        running = 0;
        for (struct node_test *test = tests; test < tests + AT_ONCE && result == 0; test++) {
            while (next < step->count && step->nodes[next].link != link)
                next++;
            if (test->node < 0 && next < step->count)
                result = begin(supervisor, next++, test, err);
            running += advance(supervisor, link, test);
        }
        if (result == 0 && running)
            result = supervisor_serve(supervisor, NEVER, err);
    }
    for (int slot = 0; slot < AT_ONCE; slot++)
        srun_kill(&tests[slot].srun);
    return result;
}
