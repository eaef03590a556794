#include "watcher/standby.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/job.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/number.h"
#include "watcher/lines.h"
#include "watcher/probe_files.h"

#define ROLE_VARIABLE "RANKUP_INTERNAL_STANDBY"
#define ATTEMPT_VARIABLE "TORCHELASTIC_RESTART_COUNT"

enum {
    /* One that has been ready may be in the middle of a later import. */
    TAKEOVER_TIMEOUT = 5 * SECOND,
    EXIT_TIMEOUT = 5 * SECOND,
    UNREAD_MAX = 1 << 16,
};

void standby_ask_for_imports(struct strlist *env)
{
    env_set(env, ROLE_VARIABLE, "list");
}

/* The first reason stands. Without one, it is left to the standby's exit. */
static void give_up(struct standby *standby, const char *reason)
{
    if (reason && !standby->obstacle.length)
        text_add(&standby->obstacle, "%.500s", reason);
    if (standby->pid)
        (void)kill(standby->pid, SIGKILL);
    pacer_end(&standby->pacer);
    fd_close(&standby->link);
}

static void forget_process(struct standby *standby)
{
    fd_close(&standby->link);
    standby->pacer = (struct pacer){0};
    standby->pid = standby->signals->left_out = 0;
}

struct path {
    char text[PATH_MAX];
};

static struct path path_of_order(const struct standby *standby)
{
    struct path path;

    (void)format_into(path.text, sizeof(path.text), "%s" RUNTIME_DIR_PROBE "/order",
                      standby->runtime_folder);
    return path;
}

/* Where memory runs out, the kernel is to kill a standby first, and an engine as it would. */
static int set_oom_score(pid_t pid, bool is_first, struct error *err)
{
    struct text own = {0};
    char path[64];

    (void)format_into(path, sizeof(path), "/proc/%d/oom_score_adj", (int)pid);
    int result = file_read("/proc/self/oom_score_adj", sizeof(path), &own, err);
    if (result == 0)
        result = file_write(path, is_first ? "1000" : own.data, err);
    text_free(&own);
    return result;
}

static int start(struct standby *standby, const struct program *running, int next_attempt,
                 struct error *err)
{
    struct strlist env = {0};
    char attempt[16];
    int pair[2];

    /* Without the probe's files, the process would run the script. */
    if (probe_files_write(standby->runtime_folder, err) < 0)
        return -1;
    if ((unlink(path_of_order(standby).text) < 0 && errno != ENOENT) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(err, "%s", strerror(errno));
    strlist_add_all(&standby->argv, running->argv);
    strlist_add_all(&standby->env, running->env);
    if (env_get(&standby->env, ATTEMPT_VARIABLE) &&
        format_into(attempt, sizeof(attempt), "%d", next_attempt))
        env_set(&standby->env, ATTEMPT_VARIABLE, attempt);
    strlist_add_all(&env, standby->env.items);
    env_set(&env, ROLE_VARIABLE, "wait");
    pid_t pid = child_start(&(struct program){running->path, running->argv, env.items},
                            (int[]){pair[1], pair[1], pair[1]}, standby->inherited, err);
    strlist_free(&env);
    fd_close(&pair[1]);
    standby->link = pair[0];
    if (pid < 0)
        return -1;
    standby->pid = standby->signals->left_out = pid;
    standby->was_started = true;
    pacer_begin(&standby->pacer, pid);
    return set_oom_score(pid, true, err);
}

void standby_update(struct standby *standby, const struct program *running, int next_attempt)
{
    struct error err;

    if (standby->link >= 0) {
        /* If this fails, it has enough of these to read, or has died. */
        (void)send(standby->link, "i", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    } else if (!standby->pid && !standby->obstacle.length &&
               start(standby, running, next_attempt, &err) < 0) {
        error_set(&err, err.status, "could not be started: %s", err.text);
        give_up(standby, err.text);
    }
}

static void take_line(struct standby *standby, const char *line)
{
    if (strcmp(line, "busy") == 0) {
        pacer_begin(&standby->pacer, standby->pid);
    } else if (strcmp(line, "ready") == 0) {
        pacer_end(&standby->pacer);
        standby->was_ready = true;
    } else if (strcmp(line, "taken") == 0) {
        standby->is_taken = true;
    } else if (starts_with(line, "refused ")) {
        give_up(standby, line + strlen("refused "));
    }
}

static void read_lines(struct standby *standby)
{
    struct strlist lines = {0};
    bool has_ended = !lines_receive(standby->link, UNREAD_MAX, &standby->unread, &lines);

    for (size_t i = 0; i < lines.count; i++)
        take_line(standby, lines.items[i]);
    strlist_free(&lines);
    if (has_ended && !standby->is_taken)
        give_up(standby, NULL);
}

void standby_advance(struct standby *standby)
{
    if (standby->link >= 0)
        read_lines(standby);
    pacer_advance(&standby->pacer);
}

bool standby_note_exit(struct standby *standby, pid_t pid, int wait_status)
{
    if (pid != standby->pid)
        return false;
    if (standby->was_started && !standby->obstacle.length)
        child_describe_end(wait_status, &standby->obstacle);
    forget_process(standby);
    return true;
}

static void add_in_hex(struct text *order, const char *word, const char *value, size_t length)
{
    char *hex = allocate(2 * length + 1, 1);

    hex_encode(hex, value, length);
    text_add(order, "%s %s\n", word, hex);
    free(hex);
}

/* The arguments from the first that differs on, and the variables that differ. */
static void describe_order(const struct standby *standby, const struct program *program,
                           int attempt, struct text *order)
{
    char *const *old = standby->argv.items, *const *wanted = program->argv;
    struct strlist env = {0};

    for (; *old && *wanted && strcmp(*old, *wanted) == 0; old++)
        wanted++;
    text_add(order, "attempt %d\ndropped %td\n", attempt,
             standby->argv.items + standby->argv.count - old);
    for (; *wanted; wanted++)
        add_in_hex(order, "argument", *wanted, strlen(*wanted));
    strlist_add_all(&env, program->env);
    for (old = standby->env.items; *old; old++) {
        if (!strlist_has(&env, *old))
            add_in_hex(order, "variable", *old, strcspn(*old, "="));
    }
    for (wanted = program->env; *wanted; wanted++) {
        if (!strlist_has(&standby->env, *wanted))
            add_in_hex(order, "variable", *wanted, strlen(*wanted));
    }
    strlist_free(&env);
}

static int send_files(int link, const int fds[3], struct error *err)
{
    int sent[3];
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(sent))] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){"t", 1},
                             .msg_iovlen = 1,
                             .msg_control = room,
                             .msg_controllen = sizeof(room)};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    for (int fd = 0; fd < 3; fd++)
        sent[fd] = fds[fd] < 0 ? fd : fds[fd];
    header->cmsg_len = CMSG_LEN(sizeof(sent));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), sent, sizeof(sent));
    return sendmsg(link, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0
               ? fail(err, "%s", strerror(errno))
               : 0;
}

static void send_order(struct standby *standby, const struct program *program, const int fds[3],
                       int attempt)
{
    struct text order = {0};
    struct error err;

    describe_order(standby, program, attempt, &order);
    if (file_write(path_of_order(standby).text, order.data, &err) < 0 ||
        set_oom_score(standby->pid, false, &err) < 0 || send_files(standby->link, fds, &err) < 0) {
        error_set(&err, err.status, "could not be given its order: %s", err.text);
        give_up(standby, err.text);
    }
    text_free(&order);
}

static void await_answer(struct standby *standby)
{
    int64_t deadline = clock_now() + TAKEOVER_TIMEOUT;
    struct error ignored;

    while (standby->link >= 0 && !standby->is_taken) {
        pacer_end(&standby->pacer);
        /* Whoever has stopped the last attempt may have stopped it too. */
        (void)kill(standby->pid, SIGCONT);
        if (poll_one(standby->link, POLLIN, deadline, &ignored) > 0)
            read_lines(standby);
        else
            give_up(standby, "did not answer within 5s");
    }
}

static void forget_attempt(struct standby *standby)
{
    strlist_free(&standby->argv);
    strlist_free(&standby->env);
    text_free(&standby->unread);
    text_free(&standby->obstacle);
    standby->was_started = standby->was_ready = standby->is_taken = false;
}

pid_t standby_take_over(struct standby *standby, const struct program *program, const int fds[3],
                        int attempt, struct error *err)
{
    pid_t pid = -1;

    standby_advance(standby);
    if (standby->link >= 0 && standby->was_ready) {
        send_order(standby, program, fds, attempt);
        await_answer(standby);
    }
    if (standby->is_taken) {
        pid = standby->pid;
        forget_process(standby);
    } else {
        give_up(standby, standby->link < 0 && standby->was_started ? "has died" : "was not ready");
        error_set(err, STATUS_FAILED, "%s", standby->obstacle.data);
    }
    forget_attempt(standby);
    return pid;
}

void standby_close(struct standby *standby)
{
    give_up(standby, NULL);
    if (standby->pid)
        child_reap(standby->pid, clock_now() + EXIT_TIMEOUT);
    forget_process(standby);
    /* An import that was under way may have started something. */
    if (standby->was_started)
        signal_relay_signal_descendants(standby->signals, SIGKILL);
    forget_attempt(standby);
}
