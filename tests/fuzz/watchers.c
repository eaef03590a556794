/*
 * What a keeper reads from its watchers, through to the verdict and the report. Each line of the
 * input is a digit for the watcher, a digit for the pause that comes first, and a message. A line
 * without a message hangs up.
 */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "control/control.h"
#include "control/report.h"
#include "fuzz.h"
#include "json_mutator.h"
#include "keeper/watchers.h"
#include "net/local.h"
#include "util/file.h"
#include "util/json.h"

/* There is one more watcher than the job has ranks. */
enum { RANKS = 3, NODES = 2, CALLERS = 4, INPUT_MAX = 8192, TICKS_MAX = 200 };

struct keeper {
    struct watchers watchers;
    struct control *control;
    struct channel callers[CALLERS];
    int64_t now;
    int last_inquiry;
    int verdicts, status;
    json_t *report; /* the last */
};

static struct error err;
/* The folder's name is also the socket's, and a secret that no process has. */
static char folder[] = "/dev/shm/rankup-fuzz-XXXXXX";
static char runtime_dir[64];
static struct rank_place places[RANKS];

static void remove_folder(void)
{
    remove_tree(folder);
}

static void set_up(void)
{
    require(mkdtemp(folder) && atexit(remove_folder) == 0 &&
            format_into(runtime_dir, sizeof(runtime_dir), "%s/runtime", folder));
    for (int rank = 0; rank < RANKS; rank++)
        places[rank] = (struct rank_place){rank % NODES, rank % NODES ? "n2" : "n1", json_object()};
}

static void send_all(struct keeper *keeper, const struct message *message)
{
    if (message->type == MESSAGE_INQUIRY)
        keeper->last_inquiry = message->inquiry.serial;
    if (message->type == MESSAGE_DONE) {
        keeper->verdicts++;
        keeper->status = message->done.status;
    }
    watchers_send(&keeper->watchers, message);
}

/* Only a restart's preparation is answered. The other slow work runs into its time-out. */
static void step(struct keeper *keeper, struct event event)
{
    for (bool has_event = true; has_event; event = (struct event){.type = EVENT_RENEWED}) {
        struct actions actions = {0};
        control_step(keeper->control, &event, (struct instant){keeper->now, keeper->now}, &actions);
        has_event = false;
        for (size_t i = 0; i < actions.count; i++) {
            require(keeper->verdicts == 0);
            has_event |= actions.items[i].type == ACTION_RENEW;
            if (actions.items[i].type == ACTION_SEND)
                send_all(keeper, &actions.items[i].message);
            if (actions.items[i].type == ACTION_WRITE_REPORT) {
                json_decref(keeper->report);
                keeper->report = report_of_job(control_job(keeper->control));
                require(keeper->report != NULL);
            }
        }
        actions_free(&actions);
    }
}

static void pass(void *keeper, const struct message *message)
{
    step(keeper, (struct event){.type = EVENT_MESSAGE, .message = message});
}

/* The head's loop must not spin. */
static void pass_time(struct keeper *keeper, int64_t pause)
{
    const int64_t until = keeper->now + pause;

    for (int ticks = 0; control_deadline(keeper->control) <= until; ticks++) {
        require(ticks < TICKS_MAX);
        keeper->now = later(keeper->now, control_deadline(keeper->control));
        step(keeper, (struct event){.type = EVENT_TIMER});
    }
    keeper->now = until;
}

/* The turns accept the caller, read its message, and clean up after it. */
static void serve(struct keeper *keeper)
{
    for (int turn = 0; turn < 3; turn++)
        require(loop_turn(0, &err) == 0);
    pass_time(keeper, 0);
    for (struct channel *caller = keeper->callers; caller < keeper->callers + CALLERS; caller++) {
        struct message order;
        json_t *json;
        int got = 0;
        while (caller->fd >= 0 && (got = channel_read(caller, &json, &err)) > 0) {
            require(message_parse(json, &order, &err) == 0);
            json_decref(json);
        }
        if (got < 0)
            channel_close(caller);
    }
}

static void adjust(const struct keeper *keeper, json_t *body)
{
    /* The keeper removes the folder of a watcher that dies, so any path becomes one of our own. */
    if (string_in(body, "folder"))
        require(json_object_set_new(body, "folder", hex_of_any_bytes(runtime_dir)) == 0);
    /* A serial that had to be guessed would seldom be right. */
    if (flag_in(body, "liveness.serial"))
        require(json_object_set_new(body, "liveness.serial", json_integer(keeper->last_inquiry)) ==
                0);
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
        adjust(keeper, json_object_get(message, "body"));
        if (caller->fd < 0)
            *caller = channel_on(local_connect(folder, &err));
        require(caller->fd >= 0 && channel_send(caller, message, 0, &err) == 0);
    }
    serve(keeper);
}

static void open_keeper(struct keeper *keeper)
{
    static const struct watch_options options = {
        .restarts = 1, .hang_timeout = MINUTE, .requeue_signals = SIGNAL_BIT(SIGUSR1)};
    const struct control_settings settings = {
        &options, SECOND, MINUTE, {"1", "0", "1", NULL, NULL}, .report = "r.json"};

    if (!runtime_dir[0])
        set_up();
    *keeper = (struct keeper){
        .now = HOUR, .watchers = {local_claim(folder, &err), folder, pass, .context = keeper}};
    for (int i = 0; i < CALLERS; i++)
        keeper->callers[i] = channel_on(-1);
    require(keeper->watchers.listener >= 0 && loop_open(&err) == 0);
    keeper->control = control_open(&settings, places, RANKS, (struct instant){HOUR, HOUR});
    watchers_open(&keeper->watchers);
}

/* Whatever was sent, there is one verdict, and the report agrees with it. */
static void check_verdict(const struct keeper *keeper)
{
    const json_t *report = keeper->report;
    const json_t *first = json_object_get(report, "first_failure");
    const char *status = string_in(report, "status");

    require(control_is_done(keeper->control) && keeper->verdicts == 1);
    require(flag_in(report, "final") && status);
    require(json_array_size(json_object_get(report, "ranks")) == RANKS);
    require(number_in(report, "exit_code") == keeper->status);
    require((strcmp(status, "ok") == 0) == (keeper->status == 0));
    require(json_is_object(first) ==
            (strcmp(status, "failed") == 0 || strcmp(status, "hung") == 0));
    require(number_in(first, "rank") >= 0 && number_in(first, "rank") < RANKS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *end = (const char *)data + size;
    struct keeper keeper;

    if (size == 0 || size > INPUT_MAX)
        return 0;
    open_keeper(&keeper);
    for (const char *line = (const char *)data, *next; line < end; line = next + (next < end)) {
        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next : end;
        if (next - line >= 2)
            take_line(&keeper, line, (size_t)(next - line));
    }
    for (int node = 0; node < NODES; node++)
        step(&keeper, (struct event){EVENT_NODE_LOST, "it hung up", .node = node});
    pass_time(&keeper, 10L * MINUTE);
    check_verdict(&keeper);
    for (int i = 0; i < CALLERS; i++)
        channel_close(&keeper.callers[i]);
    watchers_close(&keeper.watchers);
    fd_close(&keeper.watchers.listener);
    conns_flush();
    loop_close();
    control_close(keeper.control);
    json_decref(keeper.report);
    return 0;
}
