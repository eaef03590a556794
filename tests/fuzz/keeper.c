/*
 * What the keeper reads from the network: frames, greetings, the rendezvous, the key-value store
 * and the controller. Each line of the input is a letter for whom it goes to, a digit for the
 * caller, and a message. A capital letter sends the message without a frame.
 *
 * keeper/watchers.c is left out: it ends the processes and removes the folder that a message names.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "control/control.h"
#include "fuzz.h"
#include "keeper/auth.h"
#include "keeper/kvs.h"
#include "keeper/rendezvous.h"
#include "proto/consistency.h"
#include "proto/diagnostics.h"
#include "proto/handshake.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"
#include "watcher/tail.h"

#define SECRET "0123456789abcdef0123456789abcdeffedcba9876543210fedcba9876543210"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

enum service { AUTH, RENDEZVOUS, KVS, SERVICES };
enum { CALLERS = 2, INPUT_MAX = 8192 };

struct keeper {
    struct auth auth;
    struct sockaddr_un address;
    socklen_t address_size;
    struct rendezvous rendezvous;
    struct kvs kvs;
    struct control *control;
    json_t *job;
    int64_t now;
    int callers[SERVICES][CALLERS];
    struct text to_auth;
};

static struct error err;

/* A string can be spelled in many ways, but only with an escape. */
static bool admit(void *context, struct conn *conn, const json_t *greeting)
{
    const struct text *sent = &((struct keeper *)context)->to_auth;

    (void)conn, (void)greeting;
    require(memmem(sent->data, sent->length, SECRET, SECRET_HALF) ||
            memchr(sent->data, '\\', sent->length));
    return false;
}

static void discard(void *context, json_t *message)
{
    (void)context;
    json_decref(message);
}

static void open_control(struct keeper *keeper, json_t *rows)
{
    static const struct watch_options options = {
        .restarts = 1, .hang_timeout = MINUTE, .requeue_signal = SIGUSR1};
    const struct control_rules rules = {.options = &options, .grace = SECOND, .send_all = discard};

    control_close(keeper->control);
    keeper->control = control_open(&rules, keeper->job, rows, &err);
}

static int call(struct keeper *keeper, enum service service)
{
    int ends[2];

    if (service == AUTH) {
        ends[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        require(connect(ends[0], (void *)&keeper->address, keeper->address_size) == 0);
        return ends[0];
    }
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct conn *conn = conns_add(&keeper->rendezvous.conns, ends[1]);
    if (service == KVS)
        kvs_admit(&keeper->kvs, conn);
    return ends[0];
}

/* As rank 0 and its keeper do between them. */
static void finish_round(struct keeper *keeper)
{
    json_t *diagnostics = keeper->rendezvous.diagnostics;
    struct strlist warnings = {0};

    consistency_evaluate(diagnostics, keeper->now % 2);
    diagnostics_list_warnings(diagnostics, "n1", &warnings);
    strlist_free(&warnings);
    if (diagnostics_check(diagnostics, &err) == 0 && json_object_get(diagnostics, "rows"))
        open_control(keeper, json_object_get(diagnostics, "rows"));
    (void)json_object_del(diagnostics, "rows");
    rendezvous_answer(&keeper->rendezvous, (struct rendezvous_message){.type = RENDEZVOUS_RELEASE});
}

static bool has_unread(int fd)
{
    int count = 0;

    return fd >= 0 && ioctl(fd, TIOCOUTQ, &count) == 0 && count > 0;
}

static void serve(struct keeper *keeper, enum service service, const int *caller)
{
    char replies[INPUT_MAX];

    do {
        require(loop_turn(0, &err) == 0);
        if (rendezvous_is_complete(&keeper->rendezvous))
            finish_round(keeper);
        for (int *fd = keeper->callers[service]; fd < keeper->callers[service] + CALLERS; fd++) {
            ssize_t got = -1;
            while (*fd >= 0 && (got = read(*fd, replies, sizeof(replies))) > 0)
                continue;
            if (got == 0)
                fd_close(fd);
        }
    } while (has_unread(*caller));
}

/* An empty message hangs up. */
static void send_message(struct keeper *keeper, enum service service, const char *line,
                         size_t length)
{
    int *fd = &keeper->callers[service][(unsigned char)line[1] % CALLERS];
    uint32_t header = htonl((uint32_t)length - 2);

    if (*fd < 0)
        *fd = call(keeper, service);
    if (service == AUTH)
        text_add_bytes(&keeper->to_auth, line + 2, length - 2);
    if (islower((unsigned char)line[0]))
        (void)send(*fd, &header, sizeof(header), MSG_NOSIGNAL);
    if (send(*fd, line + 2, length - 2, MSG_NOSIGNAL) <= 0)
        fd_close(fd);
    serve(keeper, service, fd);
}

/* The digit is the time that passes first. */
static void send_control(struct keeper *keeper, const char *line, size_t length)
{
    json_t *message = json_loadb(line + 2, length - 2, 0, NULL);

    keeper->now += (line[1] & 15) * 10L * SECOND + 1;
    if (keeper->control && message)
        control_handle(keeper->control, message, keeper->now);
    else if (keeper->control && length == 2)
        control_lose_node(keeper->control, line[1] & 1, "it hung up", keeper->now);
    if (keeper->control)
        control_tick(keeper->control, keeper->now);
    if (keeper->control && control_wants_restart(keeper->control))
        control_restart(keeper->control, message, keeper->now);
    json_decref(message);
}

static void read_as_stderr(const char *bytes, size_t count)
{
    static struct tail tail;
    char shown[TAIL_TEXT_MAX];

    tail.length = 0;
    for (size_t i = 0; i <= count % 9; i++)
        tail_add(&tail, bytes, count, 1);
    (void)tail_read_symptom(&tail, 2);
    tail_show(&tail, shown);
    json_t *valid = json_string(shown);
    require(valid != NULL);
    json_decref(valid);
}

static void open_keeper(struct keeper *keeper)
{
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    json_t *rows = json_array();

    *keeper = (struct keeper){.address.sun_family = AF_UNIX,
                              .address_size = sizeof(keeper->address),
                              .job = json_pack("{ssssss}", "job", "1", "step", "0", "run_id", "1"),
                              .now = HOUR};
    memset(keeper->callers, -1, sizeof(keeper->callers));
    /* Without a name, the kernel picks a free abstract one. */
    require(bind(listener, (void *)&keeper->address, sizeof(sa_family_t)) == 0 &&
            getsockname(listener, (void *)&keeper->address, &keeper->address_size) == 0 &&
            listen(listener, CALLERS) == 0 && loop_open(&err) == 0);
    keeper->auth =
        (struct auth){.listener = listener, .secret = SECRET, .admit = admit, .context = keeper};
    auth_open(&keeper->auth);
    rendezvous_open(&keeper->rendezvous, CALLERS);
    kvs_open(&keeper->kvs);
    for (int rank = 0; rank < 3; rank++)
        (void)json_array_append_new(
            rows, json_pack("{sisiss}", "rank", rank, "node_rank", rank / 2, "host", "n"));
    open_control(keeper, rows);
    require(keeper->control != NULL);
    json_decref(rows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *letters = "grb", *end = (const char *)data + size;
    struct keeper keeper;

    /* Without a job, the controller runs no scontrol. */
    if (size == 0 || size > INPUT_MAX || unsetenv("SLURM_JOB_ID") < 0)
        return 0;
    open_keeper(&keeper);
    for (const char *line = (const char *)data, *next; line < end; line = next + (next < end)) {
        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next : end;
        const char *letter = memchr(letters, tolower((unsigned char)*line), SERVICES);
        if (next - line >= 2 && letter)
            send_message(&keeper, (enum service)(letter - letters), line, (size_t)(next - line));
        else if (next - line >= 2)
            send_control(&keeper, line, (size_t)(next - line));
    }
    read_as_stderr((const char *)data, size);
    for (int i = 0; i < SERVICES * CALLERS; i++)
        fd_close(&keeper.callers[i / CALLERS][i % CALLERS]);
    control_close(keeper.control);
    kvs_close(&keeper.kvs);
    rendezvous_close(&keeper.rendezvous);
    auth_close(&keeper.auth);
    fd_close(&keeper.auth.listener);
    conns_flush();
    loop_close();
    json_decref(keeper.job);
    text_free(&keeper.to_auth);
    return 0;
}

/* Most changes of bytes only break the JSON, so every other one swaps a whole value instead. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    static const char *const values[] = {
        "0",    "1",    "2",  "3",  "-1",   "2147483647", "4294967296", "9223372036854775807",
        "0.5",  "null", "[]", "{}", "true", "\"\"",       "\"%n\"",     "-9223372036854775808",
        "[{}]", "[[]]"};
    const char *value = values[seed / 2 % COUNT_OF(values)];
    size_t start = size ? seed / 64 % size : 0, length = strlen(value), end;
    int depth = 0;

    while (start < size && data[start++] != ':')
        continue;
    for (end = start; end < size && (depth || (data[end] != ',' && data[end] != '}')); end++)
        depth += (data[end] == '{' || data[end] == '[') - (data[end] == '}' || data[end] == ']');
    if (seed % 2 || end == size || size - (end - start) + length > most)
        return LLVMFuzzerMutate(data, size, most);
    memmove(data + start + length, data + end, size - end);
    for (size_t i = 0; i < length; i++)
        data[start + i] = (uint8_t)value[i];
    return size - (end - start) + length;
}
