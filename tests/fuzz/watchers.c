/*
 * What a keeper reads from its watchers, through to the verdict and the report. Each line of the
 * input is a digit for the watcher, a digit for the pause that comes first, and a message. A line
 * without a message hangs up.
 */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "fuzz.h"
#include "json_mutator.h"
#include "keeper/watchers.h"
#include "net/local.h"
#include "util/file.h"
#include "util/json.h"
#include "util/number.h"
#include "watch/referee.h"

/* There is one more watcher than the job has ranks. */
enum { RANKS = 3, NODES = 2, CALLERS = 4, INPUT_MAX = 8192, TICKS_MAX = 200 };

struct keeper {
    struct watchers watchers;
    json_t *job;
    struct referee *referee;
    struct channel callers[CALLERS];
    int64_t now;
    json_int_t last_probe;
    int verdicts;
    json_int_t status;
};

static struct error err;
/* The folder's name is also the socket's, and a secret that no process has. */
static char folder[] = "/dev/shm/rankup-fuzz-XXXXXX";
static char report_path[64], mailbox[64];

static void remove_folder(void)
{
    remove_tree(folder);
}

static void set_up(void)
{
    /* Without a job, the referee runs no scontrol. */
    require(unsetenv("SLURM_JOB_ID") == 0 && unsetenv("SLURM_ARRAY_JOB_ID") == 0 &&
            unsetenv("PMIX_NAMESPACE") == 0 && mkdtemp(folder) && atexit(remove_folder) == 0 &&
            format_into(report_path, sizeof(report_path), "%s/report.json", folder) &&
            format_into(mailbox, sizeof(mailbox), "%s/mailbox", folder));
}

static void tell_all(void *context, json_t *message)
{
    struct keeper *keeper = context;

    require(message != NULL && keeper->verdicts == 0);
    if (json_object_get(message, "probe"))
        keeper->last_probe = number_in(message, "probe");
    if (json_object_get(message, "done")) {
        keeper->verdicts++;
        keeper->status = number_in(message, "done");
    }
    watchers_tell(&keeper->watchers, message);
}

static void hear(void *context, json_t *message)
{
    struct keeper *keeper = context;

    if (json_object_get(message, "exited"))
        watchers_tell(&keeper->watchers, json_pack("{si}", "heard", int_in(message, "rank")));
    referee_hear(keeper->referee, message, keeper->now);
}

/* As the head's loop does, which must not spin. */
static void pass_time(struct keeper *keeper, int64_t pause)
{
    const int64_t until = keeper->now + pause;

    for (int ticks = 0;; ticks++) {
        require(ticks < TICKS_MAX);
        referee_tick(keeper->referee, keeper->now);
        if (referee_wants_restart(keeper->referee))
            referee_restart(keeper->referee, json_null(), keeper->now);
        if (referee_next_tick(keeper->referee) > until)
            break;
        keeper->now = later(keeper->now, referee_next_tick(keeper->referee));
    }
    keeper->now = until;
}

static void serve(struct keeper *keeper)
{
    struct pollfd work = {.fd = keeper->watchers.events, .events = POLLIN};

    while (poll(&work, 1, 0) > 0)
        require(watchers_serve(&keeper->watchers, hear, keeper, &err) == 0);
    pass_time(keeper, 0);
    for (struct channel *caller = keeper->callers; caller < keeper->callers + CALLERS; caller++) {
        json_t *order;
        int got = 0;
        while (caller->fd >= 0 && (got = channel_read(caller, &order, &err)) > 0)
            json_decref(order);
        if (got < 0)
            channel_close(caller);
    }
}

/* The keeper removes the folder of a watcher that dies, so any path becomes one of our own. */
static void confine_folder(json_t *message)
{
    char *path = NULL;

    if (any_bytes_of_hex(json_object_get(message, "folder"), &path, &err) == 0 && path)
        require(json_object_set_new(message, "folder", hex_of_any_bytes(mailbox)) == 0);
    free(path);
}

static void take_line(struct keeper *keeper, const char *line, size_t length)
{
    static const int pauses[] = {0, 100, SECOND, 5 * SECOND, MINUTE, 3 * MINUTE};
    struct channel *caller = &keeper->callers[(unsigned char)line[0] % CALLERS];
    json_t *message = json_loadb(line + 2, length - 2, 0, NULL);

    pass_time(keeper, pauses[(unsigned char)line[1] % COUNT_OF(pauses)]);
    if (length == 2)
        channel_close(caller);
    if (message) {
        confine_folder(message);
        /* A serial that had to be guessed would seldom be right. */
        if (flag_in(message, "pulse"))
            require(json_object_set_new(message, "pulse", json_integer(keeper->last_probe)) == 0);
        if (caller->fd < 0)
            *caller = channel_on(local_connect(folder, &err));
        require(caller->fd >= 0 && channel_send(caller, message, 0, &err) == 0);
    }
    serve(keeper);
}

static void open_keeper(struct keeper *keeper, const char *report)
{
    static const struct watch_options options = {
        .restarts = 1, .hang_timeout = MINUTE, .requeue_signal = SIGUSR1};
    const struct referee_rules rules = {
        .options = &options, .grace = SECOND, .tell_all = tell_all, .context = keeper};
    json_t *rows = json_array();

    *keeper = (struct keeper){.now = clock_now(),
                              .job = json_pack("{ssssssso}", "job", "1", "step", "0", "run_id", "1",
                                               "report", hex_of_any_bytes(report))};
    for (int i = 0; i < CALLERS; i++)
        keeper->callers[i] = channel_on(-1);
    for (int rank = 0; rank < RANKS; rank++)
        require(json_array_append_new(rows,
                                      json_pack("{sisiss}", "rank", rank, "node_rank", rank % NODES,
                                                "host", rank % NODES ? "n2" : "n1")) == 0);
    keeper->referee = referee_open(&rules, keeper->job, rows, &err);
    require(keeper->referee &&
            watchers_open(&keeper->watchers, local_claim(folder, &err), folder, &err) == 0);
    json_decref(rows);
}

static void check_report(const struct keeper *keeper)
{
    json_t *report = json_load_file(report_path, 0, NULL);
    const json_t *first = json_object_get(report, "first_failure");
    const char *status = string_in(report, "status");

    require(flag_in(report, "final") && status);
    require(json_array_size(json_object_get(report, "ranks")) == RANKS);
    require(number_in(report, "exit_code") == keeper->status);
    require((strcmp(status, "ok") == 0) == (keeper->status == 0));
    require(json_is_object(first) ==
            (strcmp(status, "failed") == 0 || strcmp(status, "hung") == 0));
    require(number_in(first, "rank") >= 0 && number_in(first, "rank") < RANKS);
    json_decref(report);
    require(unlink(report_path) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *end = (const char *)data + size;
    /* Each report costs a fork, which is slow under the sanitizers. */
    const bool reports = size % 16 == 0;
    struct keeper keeper;

    if (size == 0 || size > INPUT_MAX)
        return 0;
    if (!report_path[0])
        set_up();
    open_keeper(&keeper, reports ? report_path : NULL);
    for (const char *line = (const char *)data, *next; line < end; line = next + (next < end)) {
        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next : end;
        if (next - line >= 2)
            take_line(&keeper, line, (size_t)(next - line));
    }
    for (int node = 0; node < NODES; node++)
        referee_lose_node(keeper.referee, node, "it hung up", keeper.now);
    pass_time(&keeper, 10L * MINUTE);
    /* Whatever was said, there is one verdict, and the report agrees with it. */
    require(referee_is_done(keeper.referee) && keeper.verdicts == 1);
    require(keeper.status >= 0 && keeper.status <= 255);
    if (reports)
        check_report(&keeper);
    for (int i = 0; i < CALLERS; i++)
        channel_close(&keeper.callers[i]);
    watchers_close(&keeper.watchers);
    referee_close(keeper.referee);
    json_decref(keeper.job);
    return 0;
}
