/* The functions of rankup.h. */
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/communicator.h"
#include "rankup.h"
#include "util/clock.h"
#include "util/number.h"

_Static_assert(RANKUP_STATUS_DEADLINE == STATUS_DEADLINE, "a status passes through unchanged");
_Static_assert(RANKUP_STATUS_FAILED == STATUS_FAILED, "a status passes through unchanged");

enum { USUAL_TIMEOUT = 10 * MINUTE };

static int export_error(const struct error *err, struct rankup_error *error)
{
    if (error) {
        error->status = err->status;
        (void)format_into(error->message, sizeof(error->message), "%s", err->text);
    }
    return -1;
}

/* The first reading that succeeds is kept. */
static const struct identity *own_identity(struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct identity identity;
    static bool known;
    struct strlist env = {0};

    (void)pthread_mutex_lock(&lock);
    if (!known) {
        strlist_add_all(&env, environ);
        known = strlist_check(&env, err) == 0 && identity_read(&identity, &env, err) == 0;
        strlist_free(&env);
    }
    const struct identity *result = known ? &identity : NULL;
    (void)pthread_mutex_unlock(&lock);
    return result;
}

const char *rankup_version(void)
{
    return PACKAGE_VERSION;
}

const struct rankup_job *rankup_get_job(struct rankup_error *error)
{
    struct error err;
    const struct identity *identity = own_identity(&err);

    if (identity)
        return &identity->job;
    (void)export_error(&err, error);
    return NULL;
}

static void init_request(struct request *request, unsigned timeout_seconds, bool with_cuda)
{
    int64_t timeout = timeout_seconds ? (int64_t)timeout_seconds * SECOND : USUAL_TIMEOUT;
    struct error err;

    *request = (struct request){.keepers_id = getenv("RANKUP_NCCL_ID"),
                                .deadline = clock_now() + timeout,
                                .init_limit = timeout};
    if (!parse_number(getenv("RANKUP_NCCL_VERSION"), 1, INT32_MAX, &request->keepers_version))
        request->keepers_id = NULL;
    if (nccl_bind_loaded(&request->nccl, &err) < 0 ||
        (with_cuda && cuda_bind_loaded(&request->cuda, &err) < 0))
        request->problem = err;
}

/* Gives an id if comm is NULL. */
static int make_id_or_comm(struct nccl_unique_id *id, struct ncclComm **comm,
                           unsigned timeout_seconds, struct error *err)
{
    const struct identity *identity = own_identity(err);
    struct request request;
    struct collective collective;
    bool alone = false;

    if (!identity)
        return -1;
    init_request(&request, timeout_seconds, comm != NULL);
    int result = collective_open(&collective, identity, "nccl", err);
    if (result == 0)
        result = comm ? communicator_open(&collective, &request, comm, &alone, err)
                      : communicator_agree_on_id(&collective, &request, id, err);
    if (result < 0 && (alone || collective.kvs.lost))
        error_set(err, err->status, "rank %d on %s: %s", identity->job.rank, collective.host,
                  err->text);
    collective_close(&collective);
    return result;
}

int rankup_nccl_comm(struct ncclComm **comm, unsigned timeout_seconds, struct rankup_error *error)
{
    struct error err;

    if (!comm) {
        error_set(&err, STATUS_FAILED, "rankup_nccl_comm needs a place for the communicator");
        return export_error(&err, error);
    }
    *comm = NULL;
    return make_id_or_comm(NULL, comm, timeout_seconds, &err) < 0 ? export_error(&err, error) : 0;
}

int rankup_nccl_id(void *id, unsigned timeout_seconds, struct rankup_error *error)
{
    struct error err;

    if (!id) {
        error_set(&err, STATUS_FAILED, "rankup_nccl_id needs a place for the id");
        return export_error(&err, error);
    }
    return make_id_or_comm(id, NULL, timeout_seconds, &err) < 0 ? export_error(&err, error) : 0;
}

int rankup_heartbeat(struct rankup_error *error)
{
    const char *path = getenv("RANKUP_HEARTBEAT_FILE");
    int64_t deadline = clock_now() + 3L * SECOND;
    struct error err;

    /* The watcher makes the file again if a cleaner has removed it. */
    for (;; sleep_until(clock_now() + 20)) {
        if (!path || !path[0] || utimensat(AT_FDCWD, path, NULL, 0) == 0)
            return 0;
        if (errno != ENOENT || clock_now() > deadline)
            break;
    }
    error_set(&err, STATUS_FAILED,
              "cannot touch RANKUP_HEARTBEAT_FILE, %s: %s; a container must see that folder", path,
              strerror(errno));
    return export_error(&err, error);
}
