#include "keeper/serve.h"

#include "keeper/lifeline.h"
#include "keeper/roll.h"
#include "keeper/root.h"
#include "net/channel.h"
#include "util/clock.h"
#include "util/thread.h"

enum { SEND_PATIENCE = SECOND };

/* NCCL loads on a thread, so that a hung file system cannot keep the keeper from ending. */
struct root_work {
    struct thread thread;
    struct strlist libraries;
    struct strlist env;
    struct nccl_root root;
    struct error problem;
};

static void make_root(void *argument)
{
    struct root_work *work = argument;

    /* A failure is left in problem. */
    if (work->libraries.count)
        (void)nccl_start_root(&work->libraries, &work->env, &work->root, &work->problem);
}

static void answer_brief(struct channel *to_rank, const struct root_work *work)
{
    struct error gone;
    json_t *answer;

    if (work->problem.status)
        answer = json_pack("{ss}", "problem", work->problem.text);
    else if (work->root.id[0])
        answer = json_pack("{sssiss}", "id", work->root.id, "version", work->root.version,
                           "library", work->root.library);
    else
        answer = json_object();
    /* Rank 0 notices the closed channel, if it is still there to notice. */
    (void)channel_send(to_rank, answer, clock_now() + SEND_PATIENCE, &gone);
    channel_close(to_rank);
}

/* NULL if rank 0 ended first, which its own deadline sees to. */
static json_t *await_brief(struct channel *to_rank)
{
    struct error gone;
    json_t *brief = NULL;

    while (poll_one(to_rank->fd, POLLIN, NEVER, &gone) > 0 &&
           channel_read(to_rank, &brief, &gone) == 0)
        continue;
    return brief;
}

static int run(struct channel *to_rank, struct root_work *work, struct lifeline *lifeline,
               struct roll *roll, struct error *err)
{
    while (lifeline_holds(lifeline)) {
        struct pollfd fds[] = {
            {.fd = lifeline->fd, .events = POLLIN},
            {.fd = work->thread.done, .events = POLLIN},
            {.fd = roll->events, .events = POLLIN},
        };
        if (poll_until(fds, COUNT_OF(fds), lifeline_next_look(lifeline), err) < 0)
            return -1;
        if (fds[1].revents) {
            thread_finish(&work->thread);
            answer_brief(to_rank, work);
        }
        if (fds[2].revents && roll_serve(roll, err) < 0)
            return -1;
    }
    return 0;
}

int keeper_serve(int to_rank, int listener, const char *secret, struct error *err)
{
    /* Static, since the thread and the process's environment use it to the end. */
    static struct root_work work;
    struct channel channel = channel_on(to_rank);
    struct lifeline lifeline = {.fd = -1};
    struct roll roll = ROLL_CLOSED;
    json_t *brief = await_brief(&channel);
    json_t *processes, *libraries, *env;
    int nodes;
    int result = brief ? -1 : 0;

    if (brief &&
        message_unpack(brief, err, "{sisososo}", "nodes", &nodes, "processes", &processes,
                       "libraries", &libraries, "env", &env) == 0 &&
        message_to_strlist(libraries, &work.libraries, err) == 0 &&
        message_to_strlist(env, &work.env, err) == 0 &&
        roll_open(&roll, listener, secret, nodes, err) == 0 &&
        thread_start(&work.thread, make_root, &work, err) == 0) {
        lifeline_open(&lifeline, processes);
        result = run(&channel, &work, &lifeline, &roll, err);
    }
    lifeline_close(&lifeline);
    roll_close(&roll);
    json_decref(brief);
    channel_close(&channel);
    return result;
}
