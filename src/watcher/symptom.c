#include "watcher/symptom.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "util/text.h"

enum {
    /* How far from the end an error without a traceback is looked for. Frames do not count. */
    RECENT_LINES = 30,
    LINE_SIZE = 4096,
    /* Writes that are this close belong to one message. */
    BURST_TIME = 2 * SECOND,
    /* Python's own words between two chained tracebacks are no further from the second. */
    CHAIN_DISTANCE = 160,
};

/* Of several kinds in one error, the last in this order counts. */
enum kind { KIND_NONE, KIND_SOCKET, KIND_PEER, KIND_TOLD_OF_TIMEOUT, KIND_TIMEOUT, KIND_GPU_FAULT };

/* The first pattern that matches a line gives its kind. */
static const struct {
    enum kind kind;
    const char *pattern;
} known_words[] = {
    /* curl's time-out starts like NCCL's. */
    {KIND_NONE, "*timed out after * milliseconds with *"},
    /* gloo, and c10d's store */
    {KIND_TIMEOUT, "*Timed out waiting [0-9]*"},
    {KIND_TIMEOUT, "*Application timeout caused pair closure*"},
    {KIND_TIMEOUT, "* monitoredBarrier in *"},
    {KIND_TIMEOUT, "*timed out in monitoredBarrier*"},
    {KIND_TIMEOUT, "*Timed out after * seconds waiting for clients*"},
    {KIND_TIMEOUT, "*wait timeout after *ms, keys:*"},
    {KIND_TIMEOUT, "*barrier timeout after *ms, key:*"},
    {KIND_TIMEOUT, "*The client socket has timed out after*"},
    {KIND_TIMEOUT, "*Error: *Socket Timeout*"},
    {KIND_PEER, "*gloo/transport*"},
    {KIND_PEER, "*Connection closed by peer*"},
    {KIND_PEER, "*DistNetworkError*"},
    {KIND_PEER, "*DistStoreError*"},
    {KIND_PEER, "*Failed to recv, got 0 bytes*"},
    /* PyTorch's NCCL backends. The older prints the first on every rank, the stuck one too. */
    {KIND_TOLD_OF_TIMEOUT, "*Received a dump signal due to a collective timeout*"},
    {KIND_TIMEOUT, "*Watchdog caught collective operation timeout*"},
    {KIND_TIMEOUT, "*timeout watchdog detected operation timeout*"},
    {KIND_TIMEOUT, "*Operation timed out after*"},
    {KIND_TIMEOUT, "*collective operation timed out*"},
    {KIND_TIMEOUT, "*NCCL operation timed out*"},
    {KIND_TIMEOUT, "*Work timed out during finalize*"},
    {KIND_PEER, "*timeout watchdog detected operation*"},
    {KIND_PEER, "*NCCL communicator was aborted*"},
    /* NCCL and CUDA */
    {KIND_PEER, "*ncclRemoteError*"},
    {KIND_PEER, "*remote process exited*"},
    {KIND_PEER, "*Connection closed by remote peer*"},
    {KIND_PEER, "*Invalid access of peer GPU memory over nvlink*"},
    /* These spoil the CUDA context, so NCCL's watchdog fails as well. */
    {KIND_GPU_FAULT, "*an illegal memory access*"},
    {KIND_GPU_FAULT, "*an illegal instruction was encountered*"},
    {KIND_GPU_FAULT, "*device-side assert triggered*"},
    {KIND_GPU_FAULT, "*uncorrectable ECC error*"},
    {KIND_GPU_FAULT, "*CUDA error: misaligned address*"},
    /* JAX and MPI */
    {KIND_TIMEOUT, "*Barrier timed out*"},
    {KIND_PEER, "*JAX distributed service detected fatal errors*"},
    {KIND_PEER, "*stopped sending heartbeats*"},
    {KIND_PEER, "*[Cc]oordination service*"},
    {KIND_PEER, "*MPI_ERR_PROC_FAILED*"},

    {KIND_SOCKET, "*Connection reset by peer*"},
    {KIND_SOCKET, "*Connection refused*"},
    {KIND_SOCKET, "*Broken pipe*"},
    {KIND_SOCKET, "*Connection timed out*"},
};

/* The last line and the status of Python, argparse, click and a shell, for a wrong command. */
static const struct {
    int exit_code;
    const char *pattern;
} command_errors[] = {
    {2, "*: can't open file '*': ?Errno 2? *"},
    {1, "*python*: No module named *"},
    {1, "*python*: Error while finding module specification for *"},
    {1, "SyntaxError: *"},
    {1, "IndentationError: *"},
    {1, "TabError: *"},
    {2, "*: error: unrecognized arguments: *"},
    {2, "*: error: the following arguments are required: *"},
    {2, "*: error: ambiguous option: *"},
    {2, "*: error: argument *"},
    {2, "Error: No such option*"},
    {2, "Error: Missing [oa][pr][tg]*"},
    {127, "*: not found"},
    {127, "*: command not found"},
};

static bool matches(const char *pattern, const char *line)
{
    return fnmatch(pattern, line, 0) == 0;
}

/* PyTorch puts "[rank3]:" before its own lines. */
static const char *without_rank(const char *line)
{
    if (!matches("\\[rank[0-9]*]:*", line))
        return line;
    line = strchr(line, ':') + 1;
    return line + (*line == ' ');
}

static enum kind kind_of_line(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(known_words); i++) {
        if (matches(known_words[i].pattern, line))
            return known_words[i].kind;
    }
    return KIND_NONE;
}

/* PyTorch's own threads go on logging when the program has stopped. */
static bool is_library_log(const char *line)
{
    return matches("\\[[IWEF][0-9 ]*", line) || kind_of_line(line) == KIND_TOLD_OF_TIMEOUT;
}

/* Not NCCL's WARN, which is how it reports an error. */
static bool is_warning(const char *line)
{
    return matches("\\[W[]0-9 ]*", line) || matches("*[Ww]arning[]:]*", line) ||
           matches("*WARNING*", line);
}

static bool is_frame(const char *line)
{
    return *line == ' ' || starts_with(line, "frame #") || starts_with(line, "Thread 0x") ||
           starts_with(line, "Exception raised from ");
}

/* Reads backwards, for at most that many lines. */
static enum kind kind_of_error(const char *from, const char *end, int lines)
{
    enum kind kind = KIND_NONE;
    bool went_on = false;
    char buffer[LINE_SIZE];

    while (lines > 0 && tail_take_line(from, &end, buffer, sizeof(buffer))) {
        const char *line = without_rank(buffer);
        enum kind found = kind_of_line(line);
        /* A warning that the program has outlived is no cause. */
        if (found > kind && !(went_on && is_warning(line)))
            kind = found;
        /* Nor is what came before an error that is whole, and names no peer. */
        if (kind == KIND_NONE && (strstr(line, "what():") || strstr(line, "out of memory")))
            break;
        went_on |= !is_warning(line) && !is_frame(line);
        lines -= !is_frame(line);
    }
    return kind;
}

static const char *find(const char *from, const char *end, const char *part)
{
    return memmem(from, (size_t)(end - from), part, strlen(part));
}

static const char *find_last(const char *from, const char *end, const char *part)
{
    const char *last = NULL;

    for (const char *found; (found = find(from, end, part)); from = found + 1)
        last = found;
    return last;
}

/* The kind of the exception that the last chain of tracebacks began with. */
static enum kind kind_of_exception(const struct tail *tail)
{
    const char *start = tail->bytes, *end = start + tail->length, *found;

    for (; (found = find_last(start, end, TRACEBACK_HEADER)); end = found) {
        const char *before = found - start > CHAIN_DISTANCE ? found - CHAIN_DISTANCE : start;
        if (!find(before, found, "the above exception") &&
            !find(before, found, "The above exception"))
            break;
    }
    enum kind kind = kind_of_error(found ? found : start, end, TAIL_BYTES);
    return kind == KIND_TOLD_OF_TIMEOUT ? KIND_NONE : kind;
}

/* The last line that is the program's own, and where it starts; or NULL. */
static const char *find_own_line(const struct tail *tail, const char *from, char *line, size_t size)
{
    const char *at = tail->bytes + tail->length;

    while (tail_take_line(from, &at, line, size)) {
        if (!is_library_log(without_rank(line)))
            return at;
    }
    *line = '\0';
    return NULL;
}

/* The older NCCL backend writes "WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=4, NumelOut=...". */
static void name_collective(const char *from, const char *end, char *name, size_t size)
{
    const char *start = find_last(from, end, "SeqNum=");
    const char *stop = start ? find(start, end, ", Numel") : NULL;

    if (!stop || !tail_take_line(start, &stop, name, size))
        *name = '\0';
}

static struct symptom read_stream(const struct tail *tail, int stream, int64_t since, int64_t now)
{
    static const enum blame blames[] = {
        [KIND_NONE] = BLAME_OWN,        [KIND_SOCKET] = BLAME_SOME_SOCKET,
        [KIND_PEER] = BLAME_PEER,       [KIND_TOLD_OF_TIMEOUT] = BLAME_TIMEOUT,
        [KIND_TIMEOUT] = BLAME_TIMEOUT, [KIND_GPU_FAULT] = BLAME_OWN,
    };
    const char *from = tail->is_record ? tail->bytes : tail_since(tail, since);
    const char *end = tail->bytes + tail->length;
    bool raised = tail->is_record || (tail->traceback_at && tail->traceback_at >= since);
    enum kind recent = kind_of_error(from, end, RECENT_LINES);
    enum kind kind = raised ? kind_of_exception(tail) : recent;
    char line[LINE_SIZE];

    /* After a time-out, a watchdog logs it, and the program may hear only of an abort. */
    if (kind == KIND_PEER && recent == KIND_TIMEOUT)
        kind = KIND_TIMEOUT;
    struct symptom symptom = {.blame = blames[kind],
                              .raised = raised,
                              .waited = kind == KIND_PEER || kind == KIND_TIMEOUT,
                              .stream = stream,
                              .onset = raised ? tail->traceback_at : now};
    if (symptom.blame == BLAME_TIMEOUT)
        name_collective(from, end, symptom.detail, sizeof(symptom.detail));
    else if (find_own_line(tail, from, line, sizeof(line)))
        copy_printable(symptom.detail, sizeof(symptom.detail), without_rank(line));
    return symptom;
}

/* stdout counts where it has the only traceback, or stderr has no word to say. */
static struct symptom read_streams(const struct tail tails[OUTPUT_STREAMS], int64_t since,
                                   int64_t now)
{
    const struct symptom errors = read_stream(&tails[OUTPUT_STDERR], OUTPUT_STDERR, since, now);
    const struct symptom output = read_stream(&tails[OUTPUT_STDOUT], OUTPUT_STDOUT, since, now);
    const struct tail *tail = &tails[OUTPUT_STDERR];
    const char *from = tail_since(tail, since), *end = tail->bytes + tail->length;
    char line[LINE_SIZE];

    if (errors.raised || errors.waited)
        return errors;
    if (output.raised)
        return output;
    while (tail_take_line(from, &end, line, sizeof(line))) {
        if (!is_warning(without_rank(line)) && !is_frame(without_rank(line)))
            return errors;
    }
    return errors.blame == BLAME_OWN && tails[OUTPUT_STDOUT].written_at >= since ? output : errors;
}

/* In the words of Open MPI 4, Open MPI 5 and MPICH. */
static int find_abort_code(const struct tail *tail, int64_t since)
{
    static const char *const forms[][2] = {{"MPI_ABORT was invoked on rank", "with errorcode "},
                                           {"MPI_ABORT was invoked on rank", "Errorcode: "},
                                           {"application called MPI_Abort(", ", "}};
    const char *from = tail_since(tail, since), *end = tail->bytes + tail->length;
    char number[16];

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const char *start = find_last(from, end, forms[i][0]);
        const char *at = start ? find(start, end, forms[i][1]) : NULL;
        if (!at)
            continue;
        at += strlen(forms[i][1]);
        (void)format_into(number, sizeof(number), "%.*s", (int)(end - at), at);
        return (int)(strtol(number, NULL, 10) & 0xff);
    }
    return 0;
}

struct symptom symptom_at_exit(const struct tail tails[OUTPUT_STREAMS], int exit_code, int64_t now)
{
    struct symptom symptom = read_streams(tails, now - FRESH_TIME, now);

    symptom.abort_code = find_abort_code(&tails[OUTPUT_STDERR], now - FRESH_TIME);
    for (size_t i = 0; !symptom.raised && i < COUNT_OF(command_errors); i++) {
        symptom.of_command |= exit_code == command_errors[i].exit_code &&
                              matches(command_errors[i].pattern, symptom.detail);
    }
    return symptom;
}

struct symptom symptom_while_alive(const struct tail tails[OUTPUT_STREAMS], int64_t beat_at,
                                   int64_t now)
{
    int64_t active_at = beat_at;
    char line[LINE_SIZE];

    for (const struct tail *tail = tails; tail < tails + OUTPUT_STREAMS; tail++) {
        const char *last = find_own_line(tail, tail->bytes, line, sizeof(line));
        active_at = last ? later(active_at, tail_time_of(tail, last)) : active_at;
    }
    return read_streams(tails, earlier(now - FRESH_TIME, active_at - BURST_TIME), now);
}

struct last_words symptom_pick_words(const struct symptom *symptom,
                                     const struct tail tails[OUTPUT_STREAMS],
                                     char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX], int64_t now)
{
    const struct tail *errors = &tails[OUTPUT_STDERR], *output = &tails[OUTPUT_STDOUT];
    bool stderr_explains = symptom->stream == OUTPUT_STDERR &&
                           (symptom->raised || symptom->waited || symptom->of_command);
    bool stdout_is_last =
        !stderr_explains && output->length &&
        (symptom->stream == OUTPUT_STDOUT || output->written_at + BURST_TIME > errors->written_at);
    bool stderr_is_stale =
        stdout_is_last && (symptom->raised ? errors->written_at <= symptom->onset + BURST_TIME
                                           : now - errors->written_at > FRESH_TIME);

    tail_show(errors, "", quoted[OUTPUT_STDERR]);
    /* NCCL often gives its only reason there. */
    tail_show(output, stdout_is_last ? "" : "NCCL WARN", quoted[OUTPUT_STDOUT]);
    return (struct last_words){.of_stderr = quoted[OUTPUT_STDERR],
                               .of_stdout = quoted[OUTPUT_STDOUT],
                               .stderr_age = now - errors->written_at,
                               .stderr_is_stale = stderr_is_stale};
}
