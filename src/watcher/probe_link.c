#include "watcher/probe_link.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proc/process.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/number.h"
#include "watcher/lines.h"

enum {
    TEXT_MAX = 16 << 20,
    /* A probe that has not got the GIL by then is taken to be kept from it. */
    GIL_TIMEOUT = 7 * SECOND / 10,
    GLANCE_TIMEOUT = 11 * SECOND / 10,
    EXAMINE_TIMEOUT = 3 * SECOND,
    /* faulthandler's dump has no end mark, so it is over after this pause. */
    DUMP_PAUSE = SECOND / 10,
    GIL_WATCH_TIME = SECOND / 2,
    /* A thread that wants the GIL wakes every 5 ms, and one that gets it may keep it as long. */
    GIL_REQUESTS_MIN = 5,
    TURN_NANOSECONDS_MIN = 1000000,
};

void probe_link_open(struct probe_link *link, bool is_wanted, int64_t notice_time)
{
    struct error ignored;
    char token[33];

    *link = (struct probe_link){.listener = -1, .events = -1, .notice_time = notice_time};
    if (!is_wanted || random_hex(token, sizeof(token), &ignored) < 0)
        return;
    link->name = local_name_of(token);
    if ((link->listener = local_claim(token, &ignored)) < 0 ||
        (link->events = events_open(&ignored)) < 0 ||
        events_add(link->events, link->listener, NULL, &ignored) < 0)
        probe_link_close(link);
}

static void forget_view(struct probe_view *view)
{
    json_decref(view->json);
    text_free(&view->dump);
    *view = (struct probe_view){0};
}

static void hang_up(const struct probe_link *link, struct probe *probe)
{
    if (probe->fd >= 0)
        events_remove(link->events, probe->fd);
    fd_close(&probe->fd);
    probe->woke_at = earlier(probe->woke_at, clock_now());
}

static void free_slot(const struct probe_link *link, struct probe *probe)
{
    if (!probe->number)
        return;
    hang_up(link, probe);
    text_free(&probe->unread);
    text_free(&probe->dump);
    forget_view(&probe->answer);
    forget_view(&probe->last_wait);
    *probe = (struct probe){0};
}

void probe_link_reset(struct probe_link *link)
{
    probe_link_read(link);
    for (int i = 0; i < PROBES_MAX; i++)
        free_slot(link, &link->probes[i]);
    link->imported_by = 0;
}

static bool is_open(const struct probe *probe)
{
    return probe->number && probe->fd >= 0;
}

static bool counts_more(const struct probe *a, const struct probe *b)
{
    if (is_open(a) != is_open(b))
        return is_open(a);
    return a->standing != b->standing ? a->standing > b->standing : a->number > b->number;
}

static struct probe *find_probe(struct probe_link *link, bool counts_most)
{
    struct probe *found = link->probes;

    for (struct probe *probe = link->probes; probe < link->probes + PROBES_MAX; probe++) {
        if (counts_most ? counts_more(probe, found) : counts_more(found, probe))
            found = probe;
    }
    return found;
}

static bool send_line(const struct probe *probe, const char *line)
{
    return send(probe->fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL) ==
           (ssize_t)strlen(line);
}

static void send_log_folder(const struct probe *probe, const char *folder)
{
    char base[PATH_MAX] = "", path[PATH_MAX], hex[2 * PATH_MAX], line[sizeof(hex) + 16];

    /* In full, since the engine may change its directory. */
    if ((folder[0] != '/' && !getcwd(base, sizeof(base))) ||
        !format_into(path, sizeof(path), "%s%s%s", base, base[0] ? "/" : "", folder))
        return;
    hex_encode(hex, path, strlen(path));
    (void)format_into(line, sizeof(line), "folder %s\n", hex);
    (void)send_line(probe, line);
}

static void accept_all(struct probe_link *link)
{
    struct error err;

    for (int fd; (fd = local_accept(link->listener, &err)) >= 0;) {
        struct probe *probe = find_probe(link, false);
        free_slot(link, probe);
        *probe = (struct probe){fd, ++link->count, local_peer(fd), .stall_at = NEVER};
        if (events_add(link->events, fd, NULL, &err) < 0)
            fd_close(&probe->fd);
        else if (link->log_folder)
            send_log_folder(probe, link->log_folder);
    }
    /* Without descriptors, the listener would wake the watcher without end. */
    if (errno != EAGAIN && errno != ECONNABORTED)
        events_remove(link->events, link->listener);
}

static void take_view(struct probe *probe, const char *text, struct probe_view *view)
{
    struct error malformed;

    forget_view(view);
    view->json = json_loads(text, 0, NULL);
    view->dump = probe->dump;
    probe->dump = (struct text){0};
    if (schema_parse(snapshot_fields, view->json, &view->snapshot, &malformed) < 0)
        forget_view(view);
    else
        view->snapshot.probe = PROBE_ANSWERED;
}

static void take_line(struct probe_link *link, struct probe *probe, char *line)
{
    if (starts_with(line, "hello ")) {
        probe->thread = (pid_t)strtol(line + strlen("hello "), &line, 10);
        probe->signal = (int)strtol(line, &line, 10);
        probe->standing = (int)strtol(line, &line, 10);
    } else if (starts_with(line, "waits ")) {
        take_view(probe, line + strlen("waits "), &probe->last_wait);
        probe->waits_at = clock_now();
        probe->woke_at = NEVER;
        probe->stall_at = clock_now() + link->notice_time - probe->last_wait.snapshot.waited;
    } else if (starts_with(line, "state ")) {
        take_view(probe, line + strlen("state "), &probe->answer);
        int64_t waited = probe->answer.snapshot.waited;
        /* The probe knows better, as after the job was suspended. */
        if (waited > 0 && waited < link->notice_time)
            probe->stall_at = clock_now() + link->notice_time - waited;
    } else if (strcmp(line, "woke") == 0) {
        probe->stall_at = NEVER;
        probe->woke_at = clock_now();
    } else if (strcmp(line, "moved") == 0) {
        forget_view(&probe->last_wait);
    } else if (starts_with(line, "alive ")) {
        probe->is_alive = true;
        forget_view(&probe->answer);
        text_free(&probe->dump);
    } else if (starts_with(line, "done ")) {
        probe->answered = (int)strtol(line + strlen("done "), NULL, 10);
    } else if (starts_with(line, "warning ")) {
        strlist_add(&link->warnings, "%.500s", line + strlen("warning "));
    } else if (strcmp(line, "imported") == 0) {
        link->imported_by = probe->pid;
    } else if (strcmp(line, "bye") == 0) {
        hang_up(link, probe);
    } else if (probe->dump.length < TEXT_MAX) {
        text_add(&probe->dump, "%s\n", line);
    }
}

static void read_probe(struct probe_link *link, struct probe *probe)
{
    struct strlist lines = {0};
    bool has_ended = !lines_receive(probe->fd, TEXT_MAX, &probe->unread, &lines);

    for (size_t i = 0; i < lines.count; i++)
        take_line(link, probe, lines.items[i]);
    strlist_free(&lines);
    if (has_ended)
        hang_up(link, probe);
}

void probe_link_read(struct probe_link *link)
{
    if (link->listener >= 0)
        accept_all(link);
    for (int i = 0; i < PROBES_MAX; i++) {
        if (is_open(&link->probes[i]))
            read_probe(link, &link->probes[i]);
    }
}

int64_t probe_link_stall_at(const struct probe_link *link)
{
    int64_t first = NEVER;

    for (int i = 0; i < PROBES_MAX; i++)
        first = is_open(&link->probes[i]) ? earlier(first, link->probes[i].stall_at) : first;
    return first;
}

bool probe_link_take_stall(struct probe_link *link)
{
    int64_t due = probe_link_stall_at(link);

    if (due > clock_now())
        return false;
    for (int i = 0; i < PROBES_MAX; i++) {
        if (link->probes[i].stall_at == due)
            link->probes[i].stall_at = NEVER;
    }
    return true;
}

/* Gives whether something has come. */
static bool await_input(struct probe_link *link, struct probe *probe, int64_t deadline)
{
    struct error ignored;

    if (!is_open(probe) || clock_now() >= deadline ||
        poll_one(probe->fd, POLLIN, deadline, &ignored) <= 0)
        return false;
    read_probe(link, probe);
    return true;
}

/* Whether the probe has asked for the GIL again and again, and no thread has had a turn with it. */
static bool is_gil_kept(pid_t probe_thread, const struct thread_use *before, int before_count,
                        const struct thread_use *after, int after_count)
{
    long long wake_cpu = -1;

    for (int i = 0; i < after_count && after_count == before_count; i++) {
        long sleeps = after[i].sleeps - before[i].sleeps;
        if (after[i].id != before[i].id)
            return false;
        if (after[i].id == probe_thread && sleeps >= GIL_REQUESTS_MIN)
            wake_cpu = (after[i].cpu - before[i].cpu) / sleeps;
    }
    /* The probe's own thread shows what it costs only to ask. The one that keeps it never asks. */
    for (int i = 0; i < after_count && wake_cpu >= 0; i++) {
        long sleeps = after[i].sleeps - before[i].sleeps;
        if (sleeps > 0 &&
            after[i].cpu - before[i].cpu > TURN_NANOSECONDS_MIN + 2 * sleeps * wake_cpu)
            return false;
    }
    return wake_cpu >= 0;
}

/*
 * Waits for the probe to get the GIL. If one thread keeps that, has faulthandler dump the stacks,
 * which would crash an engine whose frames change meanwhile. The signal goes to the probe's own
 * thread, so that no call of the engine's is interrupted. Gives whether it was sent.
 */
static bool await_gil(struct probe_link *link, struct probe *probe, int64_t deadline)
{
    struct thread_use *before = NULL, *after = NULL;
    int before_count = 0, after_count = 0;

    while (!probe->is_alive && await_input(link, probe, deadline - GIL_WATCH_TIME))
        continue;
    if (is_open(probe) && !probe->is_alive)
        before = process_list_threads(probe->pid, &before_count);
    while (!probe->is_alive && await_input(link, probe, deadline))
        continue;
    if (is_open(probe) && !probe->is_alive)
        after = process_list_threads(probe->pid, &after_count);
    bool is_kept =
        before && after && is_gil_kept(probe->thread, before, before_count, after, after_count);
    free(before);
    free(after);
    return is_kept && probe->signal > 0 && process_handles_signal(probe->pid, probe->signal) &&
           syscall(SYS_tgkill, probe->pid, probe->thread, probe->signal) == 0;
}

const char *probe_link_ask(struct probe_link *link, bool is_glance, struct snapshot *snapshot)
{
    int64_t began = clock_now(), deadline = began + (is_glance ? GLANCE_TIMEOUT : EXAMINE_TIMEOUT);
    struct process process;
    char request[32];

    probe_link_read(link);
    struct probe *probe = find_probe(link, true);
    *snapshot = (struct snapshot){.probe = !probe->number  ? PROBE_NONE
                                           : probe->fd < 0 ? PROBE_ENDED
                                                           : PROBE_SILENT};
    if (!is_open(probe))
        return "";
    forget_view(&probe->answer);
    text_free(&probe->dump);
    probe->silent_since = probe->is_alive || !probe->asked ? began : probe->silent_since;
    snapshot->still = began - probe->silent_since;
    probe->is_alive = false;
    (void)format_into(request, sizeof(request), "%s %d\n", is_glance ? "glance" : "examine",
                      ++probe->asked);
    (void)send_line(probe, request);
    if (process_find(probe->pid, &process) && strchr("Tt", process.state))
        return "";
    bool is_dumped = false;
    while (!is_dumped && !probe->is_alive && is_open(probe) && clock_now() + GIL_TIMEOUT < deadline)
        is_dumped = await_gil(link, probe, clock_now() + GIL_TIMEOUT);
    if (is_dumped) {
        while (!probe->is_alive &&
               await_input(link, probe,
                           probe->dump.length ? earlier(deadline, clock_now() + DUMP_PAUSE)
                                              : deadline))
            continue;
        if (!probe->is_alive)
            return text_view(&probe->dump);
    }
    while (probe->answered < probe->asked && await_input(link, probe, deadline))
        continue;
    if (probe->answer.json)
        *snapshot = probe->answer.snapshot;
    return text_view(&probe->answer.dump);
}

const char *probe_link_last_wait(struct probe_link *link, struct snapshot *snapshot)
{
    const struct probe *last = NULL;

    probe_link_read(link);
    for (const struct probe *probe = link->probes; probe < link->probes + PROBES_MAX; probe++) {
        if (probe->last_wait.json && (!last || probe->number > last->number))
            last = probe;
    }
    if (!last)
        return NULL;
    *snapshot = last->last_wait.snapshot;
    snapshot->waited += earlier(last->woke_at, clock_now()) - last->waits_at;
    return text_view(&last->last_wait.dump);
}

pid_t probe_link_pid(struct probe_link *link)
{
    const struct probe *probe = find_probe(link, true);

    return is_open(probe) ? probe->pid : 0;
}

void probe_link_close(struct probe_link *link)
{
    for (int i = 0; i < PROBES_MAX; i++)
        free_slot(link, &link->probes[i]);
    strlist_free(&link->warnings);
    fd_close(&link->listener);
    fd_close(&link->events);
}
