#include "bootstrap/agent_client.h"

#include <stdatomic.h>
#include <unistd.h>

#include "net/channel.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/thread.h"

enum {
    SEND_TIMEOUT = 5 * SECOND,
    /* With srun -K, the first exit would end ranks that have not heard, and give the step 143. */
    EXIT_TIMEOUT = 3 * SECOND,
};

static struct {
    struct channel channel;
    struct thread thread;
    int flag, stop, all_heard;
    pthread_mutex_t lock; /* for the answers */
    json_t *answers;
    size_t taken;
    atomic_bool is_lost, is_aborted, is_aborting;
} client = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Gives 1 with a message, 0 at the deadline or when told to stop, or -1. */
static int receive(int stop, int64_t deadline, json_t **json, struct agent_message *message)
{
    struct pollfd fds[] = {{.fd = client.channel.fd, .events = POLLIN},
                           {.fd = stop, .events = POLLIN}};
    struct error ignored;
    int got;

    while ((got = channel_read(&client.channel, json, &ignored)) == 0) {
        if (poll_until(fds, COUNT_OF(fds), deadline, &ignored) <= 0 || fds[1].revents)
            return 0;
    }
    return got < 0 || agent_parse(*json, message, &ignored) < 0 ? -1 : 1;
}

static void end_with(const struct agent_message *abort)
{
    int64_t deadline = clock_now() + EXIT_TIMEOUT;
    struct agent_message message = *abort;
    json_t *json;

    client.is_aborted = true;
    if (abort->failure.speaks)
        log_message("the job cannot start: %s", abort->failure.text);
    while (message.type != AGENT_EXIT && receive(-1, deadline, &json, &message) > 0)
        continue;
    _exit(abort->failure.status);
}

static void read_all(void *unused)
{
    struct agent_message message;
    json_t *json;
    int got;

    (void)unused;
    while ((got = receive(client.stop, NEVER, &json, &message)) > 0) {
        if (message.type == AGENT_ABORT && !client.is_aborting)
            end_with(&message);
        if (message.type == AGENT_EXIT)
            flag_raise(client.all_heard);
        (void)pthread_mutex_lock(&client.lock);
        (void)json_array_append_new(client.answers, json);
        (void)pthread_mutex_unlock(&client.lock);
        flag_raise(client.flag);
    }
    client.is_lost = got < 0;
    flag_raise(client.flag);
}

int agent_client_send(const struct agent_message *message, struct error *err)
{
    if (channel_send(&client.channel, agent_pack(message), clock_now() + SEND_TIMEOUT, err) < 0)
        return fail_with(err, STATUS_DEADLINE, "the node's agent is gone: %s", err->text);
    return 0;
}

int agent_client_open(int fd, int local_rank, int rank, struct error *err)
{
    client.channel = channel_on(fd);
    client.answers = json_array();
    if ((client.flag = flag_open(err)) < 0 || (client.stop = flag_open(err)) < 0 ||
        (client.all_heard = flag_open(err)) < 0 ||
        agent_client_send(&(struct agent_message){AGENT_JOIN, .join = {local_rank, rank}}, err) < 0)
        return -1;
    return thread_start(&client.thread, read_all, NULL, err);
}

int agent_client_flag(void)
{
    return client.flag;
}

int agent_client_take(struct agent_message *message, struct error *err)
{
    flag_lower(client.flag);
    bool was_lost = client.is_lost;
    (void)pthread_mutex_lock(&client.lock);
    json_t *json = json_array_get(client.answers, client.taken);
    client.taken += json != NULL;
    (void)pthread_mutex_unlock(&client.lock);
    if (json)
        return agent_parse(json, message, err) < 0 ? -1 : 1;
    return was_lost
               ? fail_with(err, STATUS_DEADLINE,
                           "the node's agent, rankup-agent, has ended or hung up; run rankup once "
                           "in each task, and look for an out-of-memory kill")
               : 0;
}

bool agent_client_is_aborted(void)
{
    return client.is_aborted;
}

bool agent_client_abort(const struct error *reason, int64_t deadline)
{
    struct error ignored;

    client.is_aborting = true;
    return client.channel.fd >= 0 &&
           agent_client_send(
               &(struct agent_message){AGENT_ABORT,
                                       .failure = {reason->status, .text = reason->text}},
               &ignored) == 0 &&
           poll_one(client.all_heard, POLLIN, deadline, &ignored) > 0;
}

void agent_client_close(bool hangs_up)
{
    flag_raise(client.stop);
    thread_finish(&client.thread);
    fd_close(&client.flag);
    fd_close(&client.stop);
    fd_close(&client.all_heard);
    if (hangs_up)
        channel_close(&client.channel);
}
