#include "watch/tail.h"

#include <string.h>

#include "util/text.h"

#define TRACEBACK "Traceback (most recent call last):"

enum {
    /* Older text is taken to have nothing to do with an end. Python can take seconds to exit. */
    FRESH_TIME = 30 * SECOND,
    LINES_SHOWN = 20,
    LINE_SHOWN_MAX = 800,
    /* Python's own words between two chained tracebacks are no further from the second. */
    CHAIN_DISTANCE = 160,
};

/* What gloo, NCCL, c10d, JAX and MPI say when a peer is gone. */
static const char *const of_peers[] = {
    "gloo/transport",
    "Connection closed by peer",
    "DistNetworkError",
    "DistStoreError",
    "Failed to recv, got 0 bytes",
    "ncclRemoteError",
    "remote process exited",
    "Connection closed by remote peer",
    "NCCL communicator was aborted",
    "Watchdog caught collective operation timeout",
    "Coordination service",
    "MPI_ERR_PROC_FAILED",
};

static const char *const of_sockets[] = {"Connection reset by peer", "Connection refused",
                                         "Broken pipe", "Connection timed out"};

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

static bool has_any(const char *from, const char *end, const char *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (find(from, end, parts[i]))
            return true;
    }
    return false;
}

void tail_add(struct tail *tail, const char *bytes, size_t count, int64_t now)
{
    size_t taken = count < TAIL_BYTES / 2 ? count : TAIL_BYTES / 2;
    size_t kept = taken < count ? 0 : tail->length;

    /* Halving moves each byte once, however small the writes are. */
    if (kept + taken > TAIL_BYTES) {
        memmove(tail->bytes, tail->bytes + kept - TAIL_BYTES / 2, TAIL_BYTES / 2);
        kept = TAIL_BYTES / 2;
    }
    memcpy(tail->bytes + kept, bytes + count - taken, taken);
    tail->length = kept + taken;
    tail->written_at = now;
    size_t overlap = kept < strlen(TRACEBACK) ? kept : strlen(TRACEBACK) - 1;
    if (find(tail->bytes + kept - overlap, tail->bytes + tail->length, TRACEBACK) ||
        (taken < count && find(bytes, bytes + count, TRACEBACK)))
        tail->traceback_at = now;
}

/* Narrows the text to the exception that the last chain of tracebacks began with. */
static void find_first_exception(const char **from, const char **end)
{
    const char *start = *from;

    for (const char *found; (found = find_last(start, *end, TRACEBACK)); *end = found) {
        const char *before = found - start > CHAIN_DISTANCE ? found - CHAIN_DISTANCE : start;
        if (!find(before, found, "the above exception") &&
            !find(before, found, "The above exception")) {
            *from = found;
            return;
        }
    }
}

struct symptom tail_read_symptom(const struct tail *tail, int64_t now)
{
    const char *from = tail->bytes, *end = tail->bytes + tail->length;
    struct symptom symptom = {.blame = BLAME_OWN, .onset = now};

    if (!tail->length || (now - tail->written_at > FRESH_TIME && !tail->is_record))
        return symptom;
    if (tail->is_record || (tail->traceback_at && now - tail->traceback_at <= FRESH_TIME)) {
        symptom.raised = true;
        symptom.onset = tail->traceback_at;
        find_first_exception(&from, &end);
    }
    if (has_any(from, end, of_peers, COUNT_OF(of_peers)))
        symptom.blame = BLAME_PEER;
    else if (has_any(from, end, of_sockets, COUNT_OF(of_sockets)))
        symptom.blame = BLAME_SOME_SOCKET;
    return symptom;
}

/* Keeps what follows the last carriage return, and drops colours. */
static void show_line(const char *from, const char *end, char *out, size_t size)
{
    char plain[LINE_SHOWN_MAX + 8];
    size_t length = 0;

    while (end > from && end[-1] == '\r')
        end--;
    const char *at = end;
    while (at > from && at[-1] != '\r')
        at--;
    for (from = at; from < end && length < sizeof(plain) - 1; from++) {
        if (*from == '\033' && from + 1 < end && from[1] == '[') {
            for (from += 2; from < end && *from < '@' && *from >= ' ';)
                from++;
        } else {
            plain[length++] = (char)(*from == '\t' || *from == '\0' ? ' ' : *from);
        }
    }
    plain[length] = '\0';
    copy_printable(out, size, plain);
}

void tail_show(const struct tail *tail, char text[TAIL_TEXT_MAX])
{
    const char *end = tail->bytes + tail->length;
    char *start = text + TAIL_TEXT_MAX - 1;

    /* From the last line backwards, so that the end is what fits. */
    *start = '\0';
    for (int lines = 0; end && lines < LINES_SHOWN;) {
        const char *newline = memrchr(tail->bytes, '\n', (size_t)(end - tail->bytes));
        char line[LINE_SHOWN_MAX];
        show_line(newline ? newline + 1 : tail->bytes, end, line, sizeof(line));
        end = newline;
        size_t length = strlen(line);
        if (length + 1 > (size_t)(start - text))
            break;
        if (!length)
            continue;
        if (lines++)
            *--start = '\n';
        start -= length;
        for (size_t i = 0; i < length; i++)
            start[i] = line[i];
    }
    memmove(text, start, strlen(start) + 1);
}
