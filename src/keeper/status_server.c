#include "keeper/status_server.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/status_report.h"
#include "keeper/conns.h"
#include "keeper/proof.h"
#include "net/local.h"
#include "net/port.h"
#include "proto/status.h"
#include "util/file.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/number.h"

enum {
    CALLERS_MAX = 16,
    SPARE_FILES = 16,
    /* It leaves rankup-status the time to answer within 2 s. */
    ANSWERS_TIMEOUT = 13 * SECOND / 10,
    /* Strangers get no more of the keeper's time than this allows. */
    ACCEPT_PAUSE = SECOND / 50,
};

struct caller {
    struct status_server *server;
    struct conn *conn; /* NULL for a free slot */
    char nonce[NONCE_SIZE];
    json_t *request;
    struct task check; /* munged may hang, so a child asks it */
    struct trigger checked;
    bool is_proven;
};

struct listener {
    struct status_server *server;
    int fd;
    struct trigger accept, resume;
};

struct status_server {
    const struct job_state *job;
    void (*send_all)(void *context, const struct message *message);
    void *context;
    struct listener local, remote;
    int port;
    struct conns conns;
    struct caller callers[CALLERS_MAX];

    int serial;               /* below 0, where the controller has none */
    struct message **answers; /* NULL unless the watchers are being asked */
    int answer_count;
    struct trigger finish;
};

static void free_slot(struct caller *caller)
{
    trigger_cancel(&caller->checked);
    task_cancel(&caller->check);
    json_decref(caller->request);
    *caller = (struct caller){.check = TASK_NONE};
}

/* The connection is closed once this has left. */
static void send_last(struct caller *caller, struct status_message message)
{
    struct conns alone = {.is_paused = true};

    conns_adopt(&alone, caller->conn);
    conn_send(caller->conn, schema_pack(status_message_fields, &message));
    conns_close(&alone);
    free_slot(caller);
}

static void forget_answers(struct status_server *server)
{
    for (int rank = 0; server->answers && rank < server->job->size; rank++)
        message_release(server->answers[rank]);
    free(server->answers);
    server->answers = NULL;
    trigger_cancel(&server->finish);
}

static void answer_callers(void *context)
{
    struct status_server *server = context;
    json_t *report = status_report(server->job, server->answers);

    for (struct caller *caller = server->callers; caller < server->callers + CALLERS_MAX;
         caller++) {
        if (caller->is_proven)
            send_last(caller, (struct status_message){.proof = caller->check.output.data,
                                                      .report = report});
    }
    json_decref(report);
    forget_answers(server);
}

static void admit(struct caller *caller)
{
    struct status_server *server = caller->server;

    caller->is_proven = true;
    if (server->answers)
        return;
    server->answers = allocate((size_t)server->job->size, sizeof(struct message *));
    server->answer_count = 0;
    trigger_at(&server->finish, clock_now() + ANSWERS_TIMEOUT);
    server->send_all(server->context, &(struct message){.type = MESSAGE_INQUIRY,
                                                        .inquiry = {--server->serial, true, true}});
}

void status_server_hear(struct status_server *server, const struct message *message)
{
    if (message->type != MESSAGE_LIVENESS || message->liveness.serial != server->serial ||
        !server->answers || message->rank >= server->job->size || server->answers[message->rank])
        return;
    server->answers[message->rank] = message_keep(message);
    if (++server->answer_count >= server->job->size - server->job->lost)
        trigger_at(&server->finish, 0);
}

/* In a child. It writes the head's own proof, and gives 0 only for the job's user. */
static int check_proof(void *argument, int fd)
{
    const struct caller *caller = argument;
    const struct status_server *server = caller->server;
    const struct status_name name = status_name_at(status_name_of_step(&server->job->ids).text,
                                                   json_string_value(caller->conn->note));
    const char *theirs = string_in(caller->request, "nonce");
    struct prover prover = {0};
    char proof[PROOF_MAX];
    struct error err;

    if (prover_open(&prover, AUTH_MUNGE, &err) < 0)
        return STATUS_FAILED;
    return !theirs ||
           proof_check(&prover, &(struct claim){false, name.text, caller->nonce, server->port},
                       string_in(caller->request, "proof"), &err) < 0 ||
           proof_make(&prover, &(struct claim){true, name.text, theirs, server->port}, proof,
                      &err) < 0 ||
           fd_write_all(fd, proof, strlen(proof)) < 0;
}

static void take_check(void *context)
{
    struct caller *caller = context;

    if (!trigger_read_task(&caller->checked, &caller->check))
        return;
    int status = task_finish(&caller->check);
    if (status == 0)
        admit(caller);
    else
        send_last(caller, (struct status_message){
                              .problem = WIFEXITED(status) && WEXITSTATUS(status) == STATUS_FAILED
                                             ? "MUNGE does not work where it runs"
                                             : "it is another user's, or MUNGE fails"});
}

static bool take_request(void *context, struct conn *conn, json_t *request)
{
    struct caller *caller = &((struct status_server *)context)->callers[conn->number];
    struct error err;

    if (caller->request || caller->is_proven)
        return false;
    caller->request = json_incref(request);
    if (task_start(&caller->check, check_proof, caller, &err) < 0)
        return false;
    caller->checked = (struct trigger){.call = take_check, .context = caller};
    trigger_on_input(&caller->checked, caller->check.fd);
    return true;
}

static void lose(void *context, struct conn *conn, const char *why)
{
    (void)why;
    free_slot(&((struct status_server *)context)->callers[conn->number]);
}

/* A free slot, or else that of the caller who has gone unproven for longest; or NULL. */
static struct caller *find_slot(struct status_server *server)
{
    for (int i = 0; i < CALLERS_MAX; i++) {
        if (!server->callers[i].conn)
            return &server->callers[i];
    }
    for (struct conn *conn = server->conns.first; conn; conn = conn->next) {
        struct caller *caller = &server->callers[conn->number];
        if (!caller->is_proven) {
            free_slot(caller);
            conn_abort(conn);
            return caller;
        }
    }
    return NULL;
}

static void add_caller(struct status_server *server, int fd, bool is_local)
{
    struct caller *caller = find_slot(server);
    char address[INET6_ADDRSTRLEN];
    struct error err;

    if (!caller || random_hex(caller->nonce, sizeof(caller->nonce), &err) < 0 ||
        (!is_local && !address_of_socket(fd, address))) {
        fd_close(&fd);
        return;
    }
    caller->server = server;
    caller->conn = conns_add(&server->conns, fd);
    caller->conn->number = (int)(caller - server->callers);
    caller->conn->channel.limit = 2UL * PROOF_MAX;
    if (is_local) {
        admit(caller);
        return;
    }
    caller->conn->note = json_string(address);
    conn_send(caller->conn,
              schema_pack(status_message_fields, &(struct status_message){.nonce = caller->nonce}));
}

static void resume(void *context)
{
    struct listener *listener = context;

    trigger_on_input(&listener->accept, listener->fd);
}

static void accept_one(void *context)
{
    struct listener *listener = context;
    bool is_local = listener == &listener->server->local;
    union socket_address peer;
    struct error err;
    int fd =
        is_local ? local_accept(listener->fd, &err) : port_accept(listener->fd, SPARE_FILES, &peer);

    if (fd >= 0)
        add_caller(listener->server, fd, is_local);
    trigger_cancel(&listener->accept);
    trigger_at(&listener->resume, clock_now() + ACCEPT_PAUSE);
}

static void open_listener(struct status_server *server, struct listener *listener, int fd)
{
    *listener = (struct listener){server,
                                  fd,
                                  {.call = accept_one, .context = listener},
                                  {.call = resume, .context = listener}};
    if (fd >= 0)
        resume(listener);
}

static int open_port(struct status_server *server)
{
    int ports[NAMED_PORTS], fd = -1;
    struct error busy;

    port_list_named(status_name_at(status_name_of_step(&server->job->ids).text, NULL).text, ports);
    for (int i = 0; getenv("SLURM_JOB_ID") && fd < 0 && i < NAMED_PORTS; i++) {
        server->port = ports[i];
        fd = port_listen(&server->port, &busy);
    }
    return fd;
}

struct status_server *status_server_open(const struct job_state *job,
                                         void (*send_all)(void *, const struct message *),
                                         void *context)
{
    struct status_server *server = allocate(1, sizeof(*server));
    struct error taken;

    *server = (struct status_server){
        job, send_all, context, .conns = {.handle = take_request, .lose = lose, .context = server},
        .finish = {.call = answer_callers, .context = server}};
    for (int i = 0; i < CALLERS_MAX; i++)
        server->callers[i].check = TASK_NONE;
    open_listener(server, &server->local,
                  local_claim(status_name_of_keeper(getpid()).text, &taken));
    open_listener(server, &server->remote, open_port(server));
    return server;
}

static void close_listener(struct listener *listener)
{
    trigger_cancel(&listener->accept);
    trigger_cancel(&listener->resume);
    fd_close(&listener->fd);
}

void status_server_close(struct status_server *server)
{
    if (!server)
        return;
    close_listener(&server->local);
    close_listener(&server->remote);
    for (int i = 0; i < CALLERS_MAX; i++)
        free_slot(&server->callers[i]);
    conns_close(&server->conns);
    forget_answers(server);
    free(server);
}
