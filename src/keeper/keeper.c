#include "keeper/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/conns.h"
#include "keeper/head.h"
#include "keeper/lease.h"
#include "keeper/log_queue.h"
#include "keeper/loop.h"
#include "keeper/relay.h"
#include "net/local.h"
#include "net/port.h"
#include "proto/status.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/number.h"

/* Lets go of the job's pipes but stderr, and of the signals that are meant for the engine. */
static int detach(const struct keeper_config *config, const struct reservation *ports,
                  struct error *err)
{
    const int *lease = config->settings->lease;
    int kept[4 + COUNT_OF(ports->fds)] = {config->to_rank.fd, config->watchers_listener,
                                          config->control_listener, lease ? *lease : -1};
    int null = open("/dev/null", O_RDWR);
    sigset_t all;

    memcpy(kept + 4, ports->fds, sizeof(ports->fds));
    sigfillset(&all);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        fd_close_others(kept, COUNT_OF(kept)) < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        signal(SIGCHLD, SIG_DFL) == SIG_ERR || setsid() < 0 ||
        prctl(PR_SET_NAME, KEEPER_PROCESS_NAME) < 0)
        return fail(err, "cannot detach: %s", strerror(errno));
    return 0;
}

/*
 * libevent opens a pipe for signals, which the keeper never asks it for. Without it, the keeper's
 * open files show plainly that it keeps none of the job's pipes from closing.
 */
static void replace_pipe_with_null(int fd, void *unused)
{
    struct stat status;

    (void)unused;
    if (fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))
        (void)dup3(STDIN_FILENO, fd, O_CLOEXEC);
}

static void note_input(void *has_input)
{
    *(bool *)has_input = true;
}

/* With a lease, which must be kept up from the start, it runs the loop until the job comes. */
static int open_loop(struct keeper_config *config, struct error *err)
{
    const struct keeper_settings *settings = config->settings;
    bool has_input = false;
    struct trigger input = {.call = note_input, .context = &has_input};
    int result = loop_open(err);

    (void)fd_for_each(replace_pipe_with_null, NULL);
    if (result < 0 || !settings->lease)
        return result;
    lease_open(config->lease, *settings->lease, watch_link_timeout(settings->watch));
    trigger_on_input(&input, config->to_rank.fd);
    while (result == 0 && !has_input)
        result = loop_turn(NEVER, err);
    trigger_cancel(&input);
    return result;
}

static int serve(struct keeper_config *config, struct error *err)
{
    json_t *message;

    log_as_host();
    if (open_loop(config, err) < 0)
        return -1;
    /* Without a job the rank has ended, which its own deadline sees to, or needs no keeper. */
    if (channel_await(&config->to_rank, &message, NEVER, err) <= 0)
        return 0;
    int result = schema_parse(keeper_job_fields, message, &config->job, err);
    if (result == 0)
        result = config->settings->head ? head_serve(config, err) : relay_serve(config, err);
    strlist_free(&config->job.nccl_libraries);
    strlist_free(&config->job.nccl_env);
    json_decref(message);
    return result;
}

/* Forks once more, so that the keeper is not the engine's child. Gives the exit status. */
static int keeper_main(struct keeper_config *config, const struct reservation *ports)
{
    static struct lease lease;
    struct error err;
    pid_t pid = fork();
    int result = -1;

    if (pid > 0)
        return 0;
    config->lease = &lease;
    if (pid < 0)
        error_set(&err, STATUS_FAILED, "cannot fork: %s; check ulimit -u", strerror(errno));
    else if (detach(config, ports, &err) == 0)
        result = serve(config, &err);
    if (result < 0)
        log_message("the keeper failed: %s", err.text);
    /* Nobody must be left to wait for a keeper that only sends its last messages. */
    lease_close(&lease);
    channel_close(&config->to_rank);
    fd_close(&config->watchers_listener);
    fd_close(&config->control_listener);
    conns_flush();
    log_queue_close();
    return result < 0 ? err.status : 0;
}

static int open_sockets(struct keeper *keeper, struct keeper_config *config,
                        struct reservation *ports, struct error *err)
{
    if (config->settings->watch &&
        (random_hex(keeper->name, sizeof(keeper->name), err) < 0 ||
         (config->watchers_listener = local_claim(keeper->name, err)) < 0))
        return -1;
    if (!config->settings->head)
        return 0;
    if (random_hex(keeper->secret, sizeof(keeper->secret), err) < 0 ||
        port_reserve(config->settings->port, config->settings->port_is_lent, ports, err) < 0)
        return -1;
    keeper->master_port = ports->port;
    keeper->busy_neighbour = ports->busy_neighbour;
    config->master_socket = ports->fds[0];
    keeper->control_port = 0;
    config->control_listener = port_listen(&keeper->control_port, err);
    return config->control_listener < 0 ? -1 : 0;
}

int keeper_start(struct keeper *keeper, const struct keeper_settings *settings, struct error *err)
{
    struct keeper_config config = {.settings = settings,
                                   .watchers_listener = -1,
                                   .control_listener = -1,
                                   .secret = keeper->secret};
    struct reservation ports = port_no_reservation();
    int pair[2] = {-1, -1};
    int result = -1;

    if (open_sockets(keeper, &config, &ports, err) < 0)
        goto out;
    pid_t pid =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0 ? -1 : fork();
    if (pid < 0) {
        error_set(err, STATUS_FAILED, "cannot start the keeper: %s; check ulimit -n and -u",
                  strerror(errno));
        goto out;
    }
    if (pid == 0) {
        config.to_rank = channel_on(pair[1]);
        _exit(keeper_main(&config, &ports));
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
    fd_close(&config.watchers_listener);
    fd_close(&config.control_listener);
    port_release(&ports);
    return result;
}

int keeper_configure(struct keeper *keeper, const struct keeper_job *job, int64_t deadline,
                     struct error *err)
{
    if (channel_send(&keeper->channel, schema_pack(keeper_job_fields, job), deadline, err) < 0)
        return fail_with(err, err->status, "the keeper is gone: %s", err->text);
    return 0;
}
