/*
 * What the keeper reads from the network: frames, greetings, the rendezvous and the key-value
 * store. Each line of the input is a letter for whom it goes to, a digit for the caller, and a
 * message. A capital letter sends the message without a frame. The whole input is also read as a
 * rank's output.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fuzz.h"
#include "json_mutator.h"
#include "keeper/auth.h"
#include "keeper/executor.h"
#include "keeper/kvs.h"
#include "keeper/rendezvous.h"
#include "proto/consistency.h"
#include "proto/diagnostics.h"
#include "proto/handshake.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"
#include "watcher/symptom.h"

#define SECRET "0123456789abcdef0123456789abcdeffedcba9876543210fedcba9876543210"

enum service { AUTH, RENDEZVOUS, KVS, SERVICES };
enum { CALLERS = 2, INPUT_MAX = 8192 };

struct keeper {
    struct auth auth;
    struct sockaddr_un address;
    socklen_t address_size;
    struct rendezvous rendezvous;
    struct kvs kvs;
    bool strict;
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

static void read_rows(json_t *rows)
{
    static const struct watch_options options;
    const struct keeper_settings settings = {.watch = &options};

    executor_close(
        executor_open(&(struct executor_host){0}, &settings, &(struct job_info){0}, rows, &err));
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

    consistency_evaluate(diagnostics, keeper->strict);
    diagnostics_list_warnings(diagnostics, "n1", &warnings);
    strlist_free(&warnings);
    if (diagnostics_check(diagnostics, &err) == 0 && json_object_get(diagnostics, "rows"))
        read_rows(json_object_get(diagnostics, "rows"));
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

static void require_text(const struct symptom *symptom, const struct tail *tails, int64_t now)
{
    char quoted[OUTPUT_STREAMS][TAIL_TEXT_MAX];
    const struct last_words words = symptom_pick_words(symptom, tails, quoted, now);
    json_t *valid = json_pack("[sss]", symptom->detail, words.of_stdout, words.of_stderr);

    require(valid != NULL);
    json_decref(valid);
}

static void read_as_output(const char *bytes, size_t count)
{
    static struct tail tails[OUTPUT_STREAMS];
    int64_t now = HOUR;

    for (int stream = 0; stream < OUTPUT_STREAMS; stream++)
        tail_clear(&tails[stream]);
    for (size_t i = 0; i <= count % 9; i++)
        tail_add(&tails[count / 9 % OUTPUT_STREAMS], bytes, count, now += 10L * SECOND);
    struct symptom ended = symptom_at_exit(tails, (int)(count % 3), now);
    struct symptom alive = symptom_while_alive(tails, 0, now);
    require_text(&ended, tails, now);
    require_text(&alive, tails, now);
}

static void open_keeper(struct keeper *keeper)
{
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    *keeper =
        (struct keeper){.address.sun_family = AF_UNIX, .address_size = sizeof(keeper->address)};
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
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *letters = "grb", *end = (const char *)data + size;
    struct keeper keeper;

    if (size == 0 || size > INPUT_MAX)
        return 0;
    open_keeper(&keeper);
    keeper.strict = size % 2;
    for (const char *line = (const char *)data, *next; line < end; line = next + (next < end)) {
        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next : end;
        const char *letter = memchr(letters, tolower((unsigned char)*line), SERVICES);
        if (next - line >= 2 && letter)
            send_message(&keeper, (enum service)(letter - letters), line, (size_t)(next - line));
    }
    read_as_output((const char *)data, size);
    for (int i = 0; i < SERVICES * CALLERS; i++)
        fd_close(&keeper.callers[i / CALLERS][i % CALLERS]);
    kvs_close(&keeper.kvs);
    rendezvous_close(&keeper.rendezvous);
    auth_close(&keeper.auth);
    fd_close(&keeper.auth.listener);
    conns_flush();
    loop_close();
    text_free(&keeper.to_auth);
    return 0;
}
