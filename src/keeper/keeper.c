#include "keeper/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/serve.h"
#include "net/port.h"
#include "util/file.h"
#include "util/number.h"
#include "util/say.h"

struct belongings {
    struct reservation reservation;
    int listener;
    int to_rank;
};

static void close_unless_owned(int fd, void *context)
{
    const struct belongings *own = context;

    for (size_t i = 0; i < COUNT_OF(own->reservation.fds); i++) {
        if (own->reservation.fds[i] == fd)
            return;
    }
    if (fd > STDERR_FILENO && fd != own->listener && fd != own->to_rank)
        fd_close(&fd);
}

/* Lets go of the job's pipes but stderr, and of the signals that are meant for the engine. */
static int detach(struct belongings *own, struct error *err)
{
    sigset_t all;
    int null = open("/dev/null", O_RDWR);

    sigfillset(&all);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        fd_for_each(close_unless_owned, own) < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        setsid() < 0 || prctl(PR_SET_NAME, "rankup-keeper") < 0)
        return fail(err, "cannot detach: %s", strerror(errno));
    return 0;
}

/* Forks once more, so that the keeper is not the engine's child. Gives the exit status. */
static int keeper_main(struct belongings *own, const char *secret)
{
    struct error err;
    pid_t pid = fork();

    if (pid > 0)
        return 0;
    if (pid < 0)
        error_set(&err, STATUS_FAILED, "cannot fork: %s; check ulimit -u", strerror(errno));
    else if (detach(own, &err) == 0 && keeper_serve(own->to_rank, own->listener, secret, &err) == 0)
        return 0;
    say("the keeper failed: %s", err.text);
    return err.status;
}

int keeper_start(struct keeper *keeper, int port, struct error *err)
{
    struct belongings own = {.listener = -1};
    int pair[2] = {-1, -1};
    int result = -1;

    if (random_hex(keeper->secret, sizeof(keeper->secret), err) < 0 ||
        port_reserve(port, &own.reservation, err) < 0)
        return -1;
    keeper->master_port = own.reservation.port;
    keeper->busy_neighbour = own.reservation.busy_neighbour;
    if ((own.listener = port_listen(&keeper->control_port, err)) < 0)
        goto out;
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ? -1 : fork();
    if (pid < 0) {
        error_set(err, STATUS_FAILED, "cannot start the keeper: %s; check ulimit -n and -u",
                  strerror(errno));
        goto out;
    }
    if (pid == 0) {
        own.to_rank = pair[1];
        _exit(keeper_main(&own, keeper->secret));
    }
    /* That child only forks. If the keeper fails, the channel closes. */
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    keeper->channel = channel_on(pair[0]);
    pair[0] = -1;
    result = 0;
out:
    fd_close(&pair[0]);
    fd_close(&pair[1]);
    fd_close(&own.listener);
    port_release(&own.reservation);
    return result;
}

int keeper_brief(struct keeper *keeper, int nodes, json_t *processes,
                 const struct strlist *libraries, const struct strlist *nccl_env, int64_t deadline,
                 struct error *err)
{
    json_t *brief =
        json_pack("{sisOsoso}", "nodes", nodes, "processes", processes, "libraries",
                  message_from_strlist(libraries), "env", message_from_strlist(nccl_env));

    if (channel_send(&keeper->channel, brief, deadline, err) < 0)
        return fail_with(err, err->status, "the keeper is gone: %s", err->text);
    return 0;
}
