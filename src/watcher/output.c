#include "watcher/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "util/number.h"
#include "util/text.h"

/* From a task's pipe to srun, and how long the launcher gets to empty that pipe. */
enum { TRAVEL_TIME = SECOND / 10, DRAIN_TIMEOUT = SECOND / 2, DRAIN_POLL = 5 };

static const char *const names[OUTPUT_STREAMS] = {"stdout", "stderr"};

void output_init(struct output *output)
{
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        output->streams[i] = STREAM_CLOSED;
    output->news = -1;
}

static struct stream_style style_of(const struct output_plan *plan, int stream)
{
    const struct watch_options *options = plan->options;

    if (options->torchrun_logs)
        return options->torchrun_logs->streams[stream];
    return (struct stream_style){.is_logged = plan->log_folder != NULL,
                                 .is_hidden = options->show_ranks &&
                                              list_has_number(options->show_ranks, plan->rank) <= 0,
                                 .is_tagged = options->tag};
}

/* name is below the log folder. With flags of 0, only that folder is made. */
static int open_log(struct output_plan *plan, const char *name, int stream, int flags)
{
    char path[PATH_MAX];
    struct error err;
    int fd = -1;

    errno = ENAMETOOLONG;
    bool has_folder =
        format_into(path, sizeof(path), "%s/%s%s.log", plan->log_folder, name, names[stream]) &&
        make_parents(path, &err) == 0;
    if (has_folder && flags)
        fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    if (!has_folder || (flags && fd < 0))
        plan->log_error = errno;
    return fd;
}

void output_open_logs(struct output_plan *plan)
{
    plan->log_error = 0;
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        const struct stream_style style = style_of(plan, i);
        plan->logs[i] = plan->log_folder ? open_log(plan, "", i, style.is_logged ? O_EXCL : 0) : -1;
        plan->filtered[i] = plan->log_folder && style.filters.count
                                ? open_log(plan, "../filtered_", i, O_APPEND)
                                : -1;
    }
}

/* As after 2>&1, where the order of the two would be lost on separate ways. */
static bool is_one_file(void)
{
    struct stat out, err;

    return !isatty(STDOUT_FILENO) && fstat(STDOUT_FILENO, &out) == 0 &&
           fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
           out.st_ino == err.st_ino && !S_ISCHR(out.st_mode);
}

static bool is_pipe(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

int output_open(struct output *output, const struct output_plan *plan, struct error *err)
{
    const struct watch_options *options = plan->options;
    const struct torchrun_logs *torchrun = options->torchrun_logs;
    const struct stream_style of_stdout = style_of(plan, OUTPUT_STDOUT);
    bool shown = !of_stdout.is_hidden;
    bool merged = shown && !plan->log_folder && is_one_file();
    /* Before a pipe of the rank's own, as srun's is, one more changes nothing. */
    bool has_own_pipe = !plan->shares_console && is_pipe(STDOUT_FILENO);
    bool needs_stdout = of_stdout.is_tagged || options->hang_timeout || of_stdout.is_logged ||
                        of_stdout.filters.count || !shown || has_own_pipe;

    for (int i = 0; i < OUTPUT_STREAMS; i++)
        tail_clear(&output->tails[i]);
    output->tails[OUTPUT_STDOUT].is_bulk = true;
    if (torchrun)
        (void)format_into(output->tag, sizeof(output->tag), "%s", text_view(&torchrun->prefix));
    else
        (void)format_into(output->tag, sizeof(output->tag), "[%s:%d/%d] ", plan->host, plan->rank,
                          plan->size);
    if (output->news < 0 && (output->news = flag_open(err)) < 0)
        return -1;
    /* Without the rank's own path, so that it is said once for all ranks. */
    if (plan->log_error) {
        strlist_add(&output->warnings,
                    "cannot make a log in --log-dir: %s; the job goes on without it",
                    strerror(plan->log_error));
        flag_raise(output->news);
    }
    /* inherited_capture has plugged it. */
    if (needs_stdout && shown && fcntl(STDOUT_FILENO, F_GETFD) != 0) {
        strlist_add(&output->warnings, "stdout is closed; that output is lost");
        flag_raise(output->news);
    }
    for (int i = needs_stdout && !merged ? OUTPUT_STDOUT : OUTPUT_STDERR; i < OUTPUT_STREAMS; i++) {
        const struct stream_style style = style_of(plan, i);
        bool is_filtered = torchrun && style.is_tagged && plan->filtered[i] >= 0;
        const struct stream_plan stream = {
            .console = i == OUTPUT_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
            .shown = !style.is_hidden,
            .tag = style.is_tagged ? output->tag : NULL,
            .log = plan->logs[i],
            .filter = {is_filtered ? &torchrun->streams[i].filters : NULL, output->tag,
                       .fd = plan->filtered[i]},
            .tail = &output->tails[i],
            .news = output->news,
        };
        if (stream_open(&output->streams[i], &stream, err) < 0)
            return -1;
    }
    output->log_folder =
        plan->logs[OUTPUT_STDERR] >= 0 || plan->logs[OUTPUT_STDOUT] >= 0 ? plan->log_folder : NULL;
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        output->engine_fds[i] = output->streams[merged ? OUTPUT_STDERR : i].engine_end;
    return 0;
}

void output_release_engine_ends(struct output *output)
{
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        fd_close(&output->streams[i].engine_end);
}

void output_copy_tails(struct output *output, struct tail copies[OUTPUT_STREAMS], int64_t deadline)
{
    /* An engine that is slow to die may outlast its streams. */
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        if (output->streams[i].running)
            stream_copy_tail(&output->streams[i], &copies[i], deadline);
        else
            copies[i] = output->tails[i];
    }
}

int64_t output_active_at(const struct output *output)
{
    return later(output->streams[OUTPUT_STDOUT].active_at,
                 output->streams[OUTPUT_STDERR].active_at);
}

void output_resize(struct output *output)
{
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        if (output->streams[i].running)
            stream_resize(&output->streams[i]);
    }
}

static void note_errors(struct output *output, int which)
{
    int of_log = atomic_exchange(&output->streams[which].log_error, 0);
    int of_console = atomic_exchange(&output->streams[which].console_error, 0);

    if (of_log)
        strlist_add(&output->warnings,
                    "cannot write a log in --log-dir: %s; the job goes on without it",
                    strerror(of_log));
    if (of_console)
        strlist_add(&output->warnings, "cannot write to %s: %s; that output is lost", names[which],
                    strerror(of_console));
}

void output_take_warnings(struct output *output, struct strlist *warnings)
{
    flag_lower(output->news);
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        note_errors(output, i);
    *warnings = output->warnings;
    output->warnings = (struct strlist){0};
}

bool output_close(struct output *output, int64_t deadline, int fd)
{
    struct error ignored;

    for (int i = 0; i < OUTPUT_STREAMS; i++)
        stream_stop(&output->streams[i]);
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        struct stream *stream = &output->streams[i];
        struct pollfd fds[] = {{.fd = stream->thread.done, .events = POLLIN},
                               {.fd = fd, .events = POLLIN}};
        if (stream->running &&
            (poll_until(fds, COUNT_OF(fds), deadline, &ignored) <= 0 || !fds[0].revents))
            return false;
        note_errors(output, i);
        stream_close(stream);
    }
    return true;
}

static bool has_unread(int fd)
{
    int unread = 0;

    return is_pipe(fd) && ioctl(fd, FIONREAD, &unread) == 0 && unread > 0;
}

void output_let_travel(const struct output *output)
{
    int64_t left_at =
        later(output->tails[OUTPUT_STDOUT].written_at, output->tails[OUTPUT_STDERR].written_at);
    int64_t deadline = clock_now() + DRAIN_TIMEOUT;

    while (clock_now() < deadline && (has_unread(STDOUT_FILENO) || has_unread(STDERR_FILENO))) {
        sleep_until(clock_now() + DRAIN_POLL);
        left_at = clock_now();
    }
    sleep_until(left_at + TRAVEL_TIME);
}

void output_abandon(struct output *output)
{
    struct stream *errors = &output->streams[OUTPUT_STDERR];
    struct error ignored;

    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        if (output->streams[i].running)
            stream_rescue_log(&output->streams[i]);
    }
    /* Otherwise it is stderr that nobody reads. */
    if (errors->running && poll_one(errors->thread.done, POLLIN, 0, &ignored) > 0)
        log_message("warning: nothing reads stdout, so the end of this rank's output is not shown");
}
