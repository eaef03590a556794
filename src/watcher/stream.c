#include "watcher/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

enum {
    BLOCK = 64 << 10,
    BUSY_PIPE = 1 << 20,
    /* Unbuffered Python writes a line and its newline apart, and a busy node delays the second. */
    LINE_TIMEOUT = SECOND / 4,
};

/* What has been read and not yet shown: the start of a line. */
struct pump {
    struct stream *stream;
    size_t held;
    bool pipe_is_large;
    int64_t show_at;
    char in[BLOCK];
    char out[2 * BLOCK];
};

static void report_error(const struct stream *stream, atomic_int *slot)
{
    *slot = errno;
    flag_raise(stream->plan.news);
}

static void lose_console(struct stream *stream)
{
    bool is_only_use = !stream->plan.tag && stream->plan.log < 0;
    bool closed = errno == EPIPE;

    report_error(stream, &stream->console_error);
    stream->plan.shown = false;
    /* Output that is to be untouched fails as it would without rankup, so `| head` ends it. */
    if (is_only_use && closed && pthread_mutex_lock(&stream->lock) == 0) {
        fd_close(&stream->source);
        (void)pthread_mutex_unlock(&stream->lock);
    }
}

/* A long write to a pipe can be split by another's. The file lock is for the other ranks. */
static void take_turn(const struct stream *stream, bool take)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

    /* A failure costs only the order. */
    if (take)
        (void)pthread_mutex_lock(&turn);
    (void)fcntl(stream->plan.console, F_SETLKW,
                &(struct flock){.l_type = take ? F_WRLCK : F_UNLCK});
    if (!take)
        (void)pthread_mutex_unlock(&turn);
}

static void write_console(struct stream *stream, const char *bytes, size_t count)
{
    if (stream->takes_turns)
        take_turn(stream, true);
    if (stream->plan.shown && fd_write_all(stream->plan.console, bytes, count) < 0)
        lose_console(stream);
    if (stream->takes_turns)
        take_turn(stream, false);
}

/* Shows the first count bytes of what is held. */
static void show(struct pump *pump, size_t count)
{
    struct stream *stream = pump->stream;
    const char *at = pump->in, *end = pump->in + count;

    if (!stream->plan.tag)
        write_console(stream, at, count);
    while (stream->plan.tag && stream->plan.shown && at < end)
        write_console(stream, pump->out,
                      tagger_run(&stream->tagger, &at, end, pump->out, sizeof(pump->out)));
    pump->held -= count;
    memmove(pump->in, end, pump->held);
    pump->show_at = pump->held ? clock_now() + LINE_TIMEOUT : NEVER;
}

/* Gives the number of bytes, 0 at the end, or -1 if there are none for now. */
static ssize_t take_in(struct pump *pump)
{
    struct stream *stream = pump->stream;
    char *fresh = pump->in + pump->held;

    (void)pthread_mutex_lock(&stream->lock);
    ssize_t got = read(stream->source, fresh, sizeof(pump->in) - pump->held);
    /* A terminal ends with EIO. */
    got = got < 0 && errno != EAGAIN && errno != EINTR ? 0 : got;
    if (got > 0) {
        stream->active_at = clock_now();
        tail_add(stream->plan.tail, fresh, (size_t)got, stream->active_at);
    }
    (void)pthread_mutex_unlock(&stream->lock);
    if (got > 0 && stream->plan.log >= 0 && !stream->log_failed &&
        fd_write_all(stream->plan.log, fresh, (size_t)got) < 0) {
        stream->log_failed = true;
        report_error(stream, &stream->log_error);
    }
    if (got > 0 && line_filter_add(&stream->plan.filter, fresh, (size_t)got) < 0) {
        stream->plan.filter.texts = NULL;
        report_error(stream, &stream->log_error);
    }
    return got;
}

static void pass_on(struct pump *pump, size_t got)
{
    const char *last_newline = memrchr(pump->in + pump->held, '\n', got);

    pump->held += got;
    /* Only for a flood, since the kernel rations a user's pipe memory. A failure costs only speed.
     */
    if (pump->held == sizeof(pump->in) && !pump->pipe_is_large) {
        pump->pipe_is_large = true;
        (void)fcntl(pump->stream->source, F_SETPIPE_SZ, BUSY_PIPE);
    }
    if (pump->stream->plan.tag && last_newline)
        show(pump, (size_t)(last_newline + 1 - pump->in));
    else if (!pump->stream->plan.tag || pump->held == sizeof(pump->in))
        show(pump, pump->held);
    else
        pump->show_at = earlier(pump->show_at, clock_now() + LINE_TIMEOUT);
}

static void run(void *argument)
{
    /* On the stack, so that only the pages in use cost memory. */
    struct pump pump;
    struct stream *stream = pump.stream = argument;
    bool stopping = false;
    struct error ignored;

    pump.held = 0;
    pump.pipe_is_large = false;
    pump.show_at = NEVER;
    for (ssize_t got; (got = take_in(&pump)) != 0 && (got > 0 || !stopping);) {
        struct pollfd fds[] = {{.fd = stream->source, .events = POLLIN},
                               {.fd = stream->stop, .events = POLLIN}};
        if (got > 0)
            pass_on(&pump, (size_t)got);
        /* Only after a read, since the line's end may have come while this thread was held up. */
        if (pump.held && clock_now() >= pump.show_at)
            show(&pump, pump.held);
        if (got < 0 && poll_until(fds, COUNT_OF(fds), pump.show_at, &ignored) < 0)
            break;
        stopping |= fds[1].revents != 0;
    }
    show(&pump, pump.held);
    /* A failure costs only a last line without a newline. */
    (void)line_filter_add(&stream->plan.filter, NULL, 0);
    /* The next line may be another rank's. */
    if (stream->tagger.place == WITHIN_LINE)
        write_console(stream, "\n", 1);
}

static int open_terminal(struct stream *stream)
{
    char name[64];
    struct termios modes;

    stream->source = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (stream->source < 0 || unlockpt(stream->source) < 0 ||
        ptsname_r(stream->source, name, sizeof(name)) != 0 ||
        (stream->engine_end = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcgetattr(stream->engine_end, &modes) < 0)
        return -1;
    /* The real terminal turns newlines into CRLF, and the log should have none. */
    modes.c_oflag &= ~(tcflag_t)OPOST;
    stream_resize(stream);
    return tcsetattr(stream->engine_end, TCSANOW, &modes);
}

static int open_ends(struct stream *stream)
{
    int ends[2];

    if (!stream->plan.shown || !isatty(stream->plan.console) || open_terminal(stream) < 0) {
        fd_close(&stream->source);
        fd_close(&stream->engine_end);
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        stream->source = ends[0];
        stream->engine_end = ends[1];
    }
    return fcntl(stream->source, F_SETFL, O_NONBLOCK);
}

int stream_open(struct stream *stream, const struct stream_plan *plan, struct error *err)
{
    struct stat console;

    *stream = STREAM_CLOSED;
    stream->plan = *plan;
    stream->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    (void)format_into(stream->tagger.tag, sizeof(stream->tagger.tag), "%s",
                      plan->tag ? plan->tag : "");
    stream->tagger.tag_length = strlen(stream->tagger.tag);
    stream->takes_turns = plan->tag && fstat(plan->console, &console) == 0 &&
                          (S_ISFIFO(console.st_mode) || S_ISSOCK(console.st_mode));
    if (open_ends(stream) < 0)
        return fail(err, "cannot make a pipe: %s; check ulimit -n", strerror(errno));
    if ((stream->stop = flag_open(err)) < 0 || thread_start(&stream->thread, run, stream, err) < 0)
        return -1;
    stream->running = true;
    return 0;
}

void stream_copy_tail(struct stream *stream, struct tail *copy, int64_t deadline)
{
    struct error ignored;
    int unread = 0;

    (void)pthread_mutex_lock(&stream->lock);
    /* The poll makes a terminal count what is still on its way. */
    if (poll_one(stream->source, POLLIN, 0, &ignored) <= 0 ||
        ioctl(stream->source, FIONREAD, &unread) < 0)
        unread = 0;
    for (uint64_t wanted = stream->plan.tail->total + (uint64_t)unread;
         stream->plan.tail->total < wanted && clock_now() < deadline;) {
        (void)pthread_mutex_unlock(&stream->lock);
        sleep_until(clock_now() + 1);
        (void)pthread_mutex_lock(&stream->lock);
    }
    *copy = *stream->plan.tail;
    (void)pthread_mutex_unlock(&stream->lock);
}

void stream_resize(struct stream *stream)
{
    struct winsize size;

    (void)pthread_mutex_lock(&stream->lock);
    /* Either fails only where there is no terminal. */
    if (ioctl(stream->plan.console, TIOCGWINSZ, &size) == 0)
        (void)ioctl(stream->source, TIOCSWINSZ, &size);
    (void)pthread_mutex_unlock(&stream->lock);
}

void stream_stop(const struct stream *stream)
{
    if (stream->running)
        flag_raise(stream->stop);
}

void stream_rescue_log(struct stream *stream)
{
    char block[4096];
    ssize_t got;

    (void)pthread_mutex_lock(&stream->lock);
    for (int blocks = 0; stream->plan.log >= 0 && blocks < BUSY_PIPE / (int)sizeof(block) &&
                         (got = read(stream->source, block, sizeof(block))) > 0;
         blocks++) {
        if (fd_write_all(stream->plan.log, block, (size_t)got) < 0)
            break;
    }
    (void)pthread_mutex_unlock(&stream->lock);
}

void stream_close(struct stream *stream)
{
    if (stream->running)
        thread_finish(&stream->thread);
    fd_close(&stream->source);
    fd_close(&stream->engine_end);
    fd_close(&stream->stop);
    fd_close(&stream->plan.log);
    fd_close(&stream->plan.filter.fd);
    text_free(&stream->plan.filter.line);
    *stream = STREAM_CLOSED;
}
