#include "keeper/backlog.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/say.h"

enum { WRITE_PATIENCE = SECOND / 5, CLOSE_PATIENCE = 5 * SECOND, BACKLOG_MAX = 16 << 20 };

static struct text backlog;
static size_t written;

static void interrupt(int signal_number)
{
    (void)signal_number;
}

/* O_NONBLOCK would reach the ranks that share the file, so a timer cuts the write short. */
static ssize_t write_promptly(const char *bytes, size_t count)
{
    const struct timeval patience = {.tv_usec = WRITE_PATIENCE * 1000L};
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    /* With these arguments, none of the four can fail. */
    (void)sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){patience, patience}, NULL);
    ssize_t taken = write(STDERR_FILENO, bytes, count);
    bool is_lost = taken < 0 && errno != EINTR && errno != EAGAIN;
    (void)setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    (void)sigprocmask(SIG_BLOCK, &alarm, NULL);
    return is_lost ? (ssize_t)count : taken;
}

bool backlog_is_waiting(void)
{
    return written < backlog.length;
}

void backlog_write(void)
{
    ssize_t taken = write_promptly(backlog.data + written, backlog.length - written);

    written += taken > 0 ? (size_t)taken : 0;
    if (!backlog_is_waiting()) {
        text_free(&backlog);
        written = 0;
    }
}

static void take(const char *lines)
{
    bool was_waiting = backlog_is_waiting();

    if (backlog.length < BACKLOG_MAX)
        text_add(&backlog, "%s", lines);
    if (!was_waiting && backlog_is_waiting())
        backlog_write();
}

int backlog_open(struct error *err)
{
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL) < 0)
        return fail(err, "cannot handle SIGALRM: %s", strerror(errno));
    say_through(take);
    return 0;
}

void backlog_close(void)
{
    int64_t deadline = clock_now() + CLOSE_PATIENCE;
    struct error ignored;

    while (backlog_is_waiting() && clock_now() < deadline &&
           poll_one(STDERR_FILENO, POLLOUT, deadline, &ignored) > 0)
        backlog_write();
}
