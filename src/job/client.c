#include "job/client.h"

#include <limits.h>
#include <pmix.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/number.h"

#define RECORD_KEY "rankup.record"

struct probe {
    struct job *job;
    pmix_proc_t target; /* PMIx may read it until it answers */
    atomic_bool answered;
};

static pmix_proc_t proc_of(const struct job *job, pmix_rank_t rank)
{
    pmix_proc_t proc = {.rank = rank};

    (void)format_into(proc.nspace, sizeof(proc.nspace), "%s", job->name);
    return proc;
}

static pmix_info_t flag_info(const char *key)
{
    pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};

    (void)format_into(info.key, sizeof(info.key), "%s", key);
    return info;
}

/* Asks only this node's server, which answers at once. Numbers come back in decimal. */
static char *get_text(const struct job *job, pmix_rank_t rank, const char *key, struct error *err)
{
    pmix_proc_t proc = proc_of(job, rank);
    pmix_info_t immediate = flag_info(PMIX_IMMEDIATE);
    pmix_value_t *value = NULL;
    struct text text = {0};
    pmix_status_t status = PMIx_Get(&proc, key, &immediate, 1, &value);

    if (status == PMIX_SUCCESS && value->type == PMIX_STRING && value->data.string)
        text_add(&text, "%s", value->data.string);
    else if (status == PMIX_SUCCESS && value->type == PMIX_UINT32)
        text_add(&text, "%u", value->data.uint32);
    else if (status == PMIX_SUCCESS)
        status = PMIX_ERR_TYPE_MISMATCH;
    if (value)
        PMIX_VALUE_RELEASE(value);
    if (status == PMIX_SUCCESS)
        return text_take(&text, err);
    error_set(err, STATUS_FAILED, "PMIx cannot give '%s': %s", key, PMIx_Error_string(status));
    return NULL;
}

static int explain_failed_init(pmix_status_t status, struct error *err)
{
    const char *version = getenv("PMIX_VERSION");
    const char *security = getenv("PMIX_SECURITY_MODE");
    const char *address = getenv("PMIX_SERVER_URI2");
    struct text cause = {0};

    if (status == PMIX_ERR_UNREACH) {
        text_add(&cause,
                 "The server at %s is unreachable or refused this client. If the PMIX_* variables "
                 "are left over from another step, unset them; a container must share the host's "
                 "network.",
                 address ? address : "(no PMIX_SERVER_URI2)");
    } else {
        text_add(&cause,
                 "This client lacks a component that the server or a setting asks for (the "
                 "server's security modes: %s). Build rankup against the PMIx that the launcher "
                 "uses, or set PMIX_MCA_psec to a mode that both have.",
                 security ? security : "not given");
    }
    for (char **entry = environ; *entry; entry++) {
        if (starts_with(*entry, "PMIX_MCA_") && !starts_with(*entry, "PMIX_MCA_gds="))
            text_add(&cause, "\nIn force: %s", *entry);
    }
    error_set(err, STATUS_FAILED, "cannot join the job: %s (client: %s; server: PMIx %s)\n%s",
              PMIx_Error_string(status), PMIx_Get_version(),
              version ? version : "of unknown version", text_view(&cause));
    text_free(&cause);
    return -1;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int parse_local_ranks(struct job *job, const char *peers, struct error *err)
{
    struct strlist fields = {0};
    int result = -1;

    strlist_add_split(&fields, peers, ',');
    if (strlist_check(&fields, err) < 0)
        goto out;
    if (fields.count > LOCAL_RANKS_MAX) {
        error_set(err, STATUS_FAILED, "%zu ranks on one node, and the limit is %d; use more nodes",
                  fields.count, LOCAL_RANKS_MAX);
        goto out;
    }
    long rank;
    for (job->local_size = 0; (size_t)job->local_size < fields.count; job->local_size++) {
        if (!parse_number(fields.items[job->local_size], 0, job->size - 1, &rank))
            break;
        job->local_ranks[job->local_size] = (int)rank;
    }
    qsort(job->local_ranks, (size_t)job->local_size, sizeof(int), compare_ints);
    const int *own =
        bsearch(&job->rank, job->local_ranks, (size_t)job->local_size, sizeof(int), compare_ints);
    if (!own || (size_t)job->local_size != fields.count) {
        error_set(err, STATUS_FAILED, "PMIx lists the node's ranks as '%s', which cannot be right",
                  peers);
        goto out;
    }
    job->local_rank = (int)(own - job->local_ranks);
    result = 0;
out:
    strlist_free(&fields);
    return result;
}

static int read_identity(struct job *job, struct error *err)
{
    char *size = get_text(job, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, err);
    char *peers = size ? get_text(job, PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, err) : NULL;
    char *host = peers ? get_text(job, (pmix_rank_t)job->rank, PMIX_HOSTNAME, err) : NULL;
    long number;
    int result = -1;

    if (host && !parse_number(size, job->rank + 1L, INT_MAX, &number)) {
        error_set(err, STATUS_FAILED, "PMIx gives a job size of %s, which cannot be right", size);
    } else if (host) {
        job->size = (int)number;
        copy_printable(job->host, sizeof(job->host), host);
        result = parse_local_ranks(job, peers, err);
    }
    free(host);
    free(peers);
    free(size);
    return result;
}

int job_join(struct job *job, bool has_server, const char *host, struct error *err)
{
    pmix_proc_t self;

    job->has_server = has_server;
    job->size = job->local_size = 1;
    copy_printable(job->host, sizeof(job->host), host);
    if ((job->news = flag_open(err)) < 0)
        return -1;
    if (!has_server)
        return 0;
    /* The shared-memory stores have one slot for each rank, and the engine's MPI would get none. */
    if (setenv("PMIX_MCA_gds", "hash", 1) < 0)
        return fail_no_memory(err);
    pmix_status_t status = PMIx_Init(&self, NULL, 0);
    if (status != PMIX_SUCCESS)
        return explain_failed_init(status, err);
    (void)format_into(job->name, sizeof(job->name), "%s", self.nspace);
    job->rank = (int)self.rank;
    job->was_joined = true;
    return read_identity(job, err);
}

int job_read_layout(const struct job *job, struct layout *layout, struct error *err)
{
    if (layout_init(layout, job->size, err) < 0)
        return -1;
    for (int rank = 0; rank < job->size; rank++) {
        /* Host names, since Slurm before 25.05 gives every rank the asker's own PMIX_NODEID. */
        char *host = job->has_server ? get_text(job, (pmix_rank_t)rank, PMIX_HOSTNAME, err)
                                     : allocated(strdup(job->host), err);
        int result = host ? layout_add(layout, host, err) : -1;
        free(host);
        if (result < 0)
            return -1;
    }
    int node = layout->node_of[job->rank];
    for (int rank = 0, local = 0; rank < job->size; rank++) {
        bool is_local = local < job->local_size && job->local_ranks[local] == rank;
        if (is_local != (layout->node_of[rank] == node))
            return fail(
                err, "PMIx's node map and its list of this node's ranks disagree on rank %d", rank);
        local += is_local;
    }
    return 0;
}

static void on_fence_end(pmix_status_t status, void *context)
{
    struct job *job = context;

    job->fence_status = status;
    job->fence_ended = true;
    flag_raise(job->news);
}

int job_exchange_start(struct job *job, const char *record, struct error *err)
{
    /* Static, since PMIx may read it until the fence ends. */
    static pmix_info_t collect;
    pmix_status_t status = PMIX_OPERATION_SUCCEEDED;

    if (!(job->own_record = allocated(strdup(record), err)))
        return -1;
    if (job->has_server) {
        pmix_value_t value = {.type = PMIX_STRING, .data.string = job->own_record};
        collect = flag_info(PMIX_COLLECT_DATA);
        status = PMIx_Put(PMIX_GLOBAL, RECORD_KEY, &value);
        if (status == PMIX_SUCCESS)
            status = PMIx_Commit();
        if (status == PMIX_SUCCESS)
            status = PMIx_Fence_nb(NULL, 0, &collect, 1, on_fence_end, job);
    }
    if (status == PMIX_OPERATION_SUCCEEDED)
        on_fence_end(PMIX_SUCCESS, job);
    else if (status != PMIX_SUCCESS)
        return fail(err, "PMIx does not take this rank's record: %s", PMIx_Error_string(status));
    return 0;
}

int job_exchange_result(struct job *job, struct error *err)
{
    flag_lower(job->news);
    if (!job->fence_ended)
        return 0;
    if (job->fence_status == PMIX_SUCCESS)
        return 1;
    return fail_with(err, STATUS_DEADLINE, "the PMIx fence failed (%s)%s",
                     PMIx_Error_string(job->fence_status),
                     job->fence_status == PMIX_ERR_TIMEOUT
                         ? "; Slurm's own limit is SLURM_PMIX_TIMEOUT seconds, 300 by default"
                         : "");
}

char *job_get_record(const struct job *job, int rank, struct error *err)
{
    if (rank == job->rank)
        return allocated(strdup(job->own_record), err);
    return get_text(job, (pmix_rank_t)rank, RECORD_KEY, err);
}

static void on_probe_answer(pmix_status_t status, pmix_value_t *value, void *context)
{
    struct probe *probe = context;

    (void)value;
    probe->answered = status == PMIX_SUCCESS;
    flag_raise(probe->job->news);
}

bool job_probe(struct job *job, int rank)
{
    if (!job->probes && !(job->probes = calloc((size_t)job->size, sizeof(*job->probes))))
        return false;
    struct probe *probe = &job->probes[rank];
    if (!probe->job) {
        /* The rank's server holds this request until the rank has committed. */
        probe->job = job;
        probe->target = proc_of(job, (pmix_rank_t)rank);
        if (PMIx_Get_nb(&probe->target, RECORD_KEY, NULL, 0, on_probe_answer, probe) !=
            PMIX_SUCCESS)
            probe->job = NULL;
    }
    return probe->answered;
}

int job_leave(struct job *job, struct error *err)
{
    pmix_status_t status = job->has_server ? PMIx_Finalize(NULL, 0) : PMIX_SUCCESS;

    return status == PMIX_SUCCESS ? 0
                                  : fail(err, "cannot leave PMIx: %s", PMIx_Error_string(status));
}

void job_abort(struct job *job, int status)
{
    pmix_proc_t self;

    /* If this fails, the caller's own exit is all that is left. */
    if (job->was_joined && (PMIx_Initialized() || PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS))
        (void)PMIx_Abort(status, JOB_ABORT_EXPLAINED, NULL, 0);
}
