#include "keeper/log_queue.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

/* stderr is not in the loop, as epoll refuses some kinds of file. */
enum { RETRY_INTERVAL = 20 };
enum { WRITE_TIMEOUT = SECOND / 5, CLOSE_TIMEOUT = 5 * SECOND, LOG_QUEUE_MAX = 16 << 20 };

static struct text log_queue;
static size_t written;

static void interrupt(int signal_number)
{
    (void)signal_number;
}

/* O_NONBLOCK would reach the ranks that share the file, so a timer cuts the write short. */
static ssize_t write_promptly(const char *bytes, size_t count)
{
    const struct timeval timeout = {.tv_usec = WRITE_TIMEOUT * 1000L};
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    /* With these arguments, none of the four can fail. */
    (void)sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){timeout, timeout}, NULL);
    ssize_t taken = write(STDERR_FILENO, bytes, count);
    bool is_lost = taken < 0 && errno != EINTR && errno != EAGAIN;
    (void)setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    (void)sigprocmask(SIG_BLOCK, &alarm, NULL);
    return is_lost ? (ssize_t)count : taken;
}

static bool is_waiting(void)
{
    return written < log_queue.length;
}

static void write_some(void)
{
    ssize_t taken = write_promptly(log_queue.data + written, log_queue.length - written);

    written += taken > 0 ? (size_t)taken : 0;
    if (!is_waiting()) {
        text_free(&log_queue);
        written = 0;
    }
}

static void take(const char *lines)
{
    bool was_waiting = is_waiting();

    if (log_queue.length < LOG_QUEUE_MAX)
        text_add(&log_queue, "%s", lines);
    if (!was_waiting && is_waiting())
        write_some();
}

int log_queue_open(struct error *err)
{
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL) < 0)
        return fail(err, "cannot handle SIGALRM: %s", strerror(errno));
    log_redirect(take);
    return 0;
}

int64_t log_queue_retry(void)
{
    struct error ignored;

    if (is_waiting() && poll_one(STDERR_FILENO, POLLOUT, 0, &ignored) > 0)
        write_some();
    return is_waiting() ? clock_now() + RETRY_INTERVAL : NEVER;
}

void log_queue_close(void)
{
    int64_t deadline = clock_now() + CLOSE_TIMEOUT;
    struct error ignored;

    while (is_waiting() && clock_now() < deadline &&
           poll_one(STDERR_FILENO, POLLOUT, deadline, &ignored) > 0)
        write_some();
}
