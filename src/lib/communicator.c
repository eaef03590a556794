#include "lib/communicator.h"

#include <stdlib.h>
#include <string.h>

#include "lib/bounded.h"
#include "util/clock.h"
#include "util/json.h"

enum {
    RANKS_PER_ROOT = 128,
    ID_DIGITS = 2 * RANKUP_NCCL_ID_BYTES,
    /* Even a short deadline leaves CUDA the time to start. */
    CALL_TIMEOUT = 5 * SECOND,
};

/* What a call on another thread works with. It holds no pointer that the caller may free. */
struct call {
    struct nccl nccl;
    struct cuda cuda;
    int device;
    char pci[PCI_TEXT_MAX];
    int rank;
    int world_size;
    struct nccl_unique_id id;
    struct nccl_unique_id *ids; /* freed only if the call returns */
    int id_count;
    bool scalable;
    struct ncclComm *comm;
};

static struct call call_for(const struct collective *collective, const struct request *request)
{
    const struct identity *identity = collective->identity;
    struct call call = {.nccl = request->nccl,
                        .cuda = request->cuda,
                        .device = identity->first_device,
                        .rank = identity->job.rank,
                        .world_size = identity->job.world_size,
                        .id_count = 1};

    memcpy(call.pci, identity->pci[0], sizeof(call.pci));
    return call;
}

static int select_device(void *state, struct error *err)
{
    const struct call *call = state;

    return cuda_select(&call->cuda, call->device, call->pci, err);
}

static int make_id(void *state, struct error *err)
{
    struct call *call = state;

    if (nccl_check(&call->nccl, "ncclGetUniqueId", call->nccl.get_unique_id(&call->id), err) < 0)
        return -1;
    /* NCCL has now copied its configuration files into the environment. */
    if (getenv("NCCL_COMM_ID"))
        return fail(err, "NCCL_COMM_ID is set, perhaps in nccl.conf, so an id would have no root; "
                         "remove that setting");
    return 0;
}

static int init(void *state, struct error *err)
{
    struct call *call = state;
    const struct nccl *nccl = &call->nccl;

    if (select_device(call, err) < 0)
        return -1;
    if (call->scalable)
        return nccl_check(nccl, "ncclCommInitRankScalable",
                          nccl->init_rank_scalable(&call->comm, call->world_size, call->rank,
                                                   call->id_count, call->ids, NULL),
                          err);
    return nccl_check(nccl, "ncclCommInitRank",
                      nccl->init_rank(&call->comm, call->world_size, call->ids[0], call->rank),
                      err);
}

static int run(int (*step)(void *, struct error *), struct call *call, const char *stuck,
               int64_t deadline, struct error *err)
{
    return bounded_run(step, call, sizeof(*call), stuck,
                       later(deadline, clock_now() + CALL_TIMEOUT), err);
}

int communicator_root_rank(int nth, int count, int world_size)
{
    int larger_blocks = world_size % count;

    return nth * (world_size / count) + (nth < larger_blocks ? nth : larger_blocks);
}

static bool is_id(const char *hex)
{
    return hex && strlen(hex) == ID_DIGITS && strspn(hex, "0123456789abcdef") == ID_DIGITS;
}

static int decode_id(const char *hex, struct nccl_unique_id *id, struct error *err)
{
    if (!is_id(hex))
        return fail(err, "an NCCL id is not %d hex digits; use one rankup on all nodes", ID_DIGITS);
    char *bytes = hex_decode_string(hex, err);
    if (!bytes)
        return -1;
    memcpy(id->bytes, bytes, sizeof(id->bytes));
    free(bytes);
    return 0;
}

/* Adds this rank's id to the report, if it is a root. */
static int contribute_id(const struct collective *collective, const struct request *request,
                         struct call *call, json_t *report, struct error *err)
{
    char hex[ID_DIGITS + 1];
    bool is_root = false;

    for (int nth = 0; nth < call->id_count; nth++)
        is_root |= communicator_root_rank(nth, call->id_count, call->world_size) == call->rank;
    if (!is_root)
        return 0;
    if (call->rank == 0 && collective->round == 0 && is_id(request->keepers_id) &&
        request->keepers_version == call->nccl.version)
        memcpy(hex, request->keepers_id, sizeof(hex));
    else if (run(make_id, call, "ncclGetUniqueId does not return; check NCCL_SOCKET_IFNAME",
                 request->deadline, err) == 0)
        hex_encode(hex, &call->id, sizeof(call->id));
    else
        return -1;
    return json_object_set_new(report, "id", json_string(hex)) < 0 ? fail_no_memory(err) : 0;
}

static int refuse_mixed_versions(const struct collective *collective, const json_t *reports,
                                 struct error *err)
{
    json_t *notes = json_array();
    struct text lines = {0};
    int result = 0;

    for (size_t rank = 0; rank < json_array_size(reports); rank++) {
        int version = int_in(json_array_get(reports, rank), "version");
        json_t *note = json_sprintf("NCCL %s", nccl_version_text(version).text);
        lines.failed |= json_array_append_new(notes, note) < 0;
    }
    if (collective_list_notes(collective->hosts, notes, &lines) > 1 || lines.failed)
        result =
            fail(err, "the ranks have loaded different versions of NCCL; give all the same\n%s",
                 text_view(&lines));
    text_free(&lines);
    json_decref(notes);
    return result;
}

static json_t *collect_ids(const struct collective *collective, const json_t *reports,
                           void *context, struct error *err)
{
    const struct call *call = context;

    if (refuse_mixed_versions(collective, reports, err) < 0)
        return NULL;
    json_t *ids = allocated(json_array(), err);
    for (size_t rank = 0; ids && rank < json_array_size(reports); rank++) {
        json_t *report = json_array_get(reports, rank);
        json_t *id = json_object_get(report, "id");
        if (number_in(report, "ids") != call->id_count)
            error_set(err, STATUS_FAILED,
                      "of ranks 0 and %zu, one asks for an id and one for a communicator; make "
                      "the same calls on all ranks",
                      rank);
        else if (id && json_array_append(ids, id) < 0)
            error_no_memory(err);
        else
            continue;
        json_decref(ids);
        ids = NULL;
    }
    return ids;
}

/* Fills ids, which has room for call->id_count. A problem fails the round on all ranks. */
static int agree(struct collective *collective, const struct request *request, struct call *call,
                 struct error *problem, struct nccl_unique_id *ids, struct error *err)
{
    struct round round = {.purpose = "for an NCCL id",
                          .problem = problem,
                          .evaluate = collect_ids,
                          .context = call,
                          .deadline = request->deadline};
    int result = 0;

    if (collective_begin_round(collective, err) < 0)
        return -1;
    round.report = json_pack("{sisi}", "version", call->nccl.version, "ids", call->id_count);
    if (!problem->status)
        (void)contribute_id(collective, request, call, round.report, problem);
    json_t *verdict = collective_finish_round(collective, &round, err);
    if (!verdict)
        return -1;
    for (int nth = 0; result == 0 && nth < call->id_count; nth++)
        result = decode_id(json_string_value(json_array_get(verdict, (size_t)nth)), &ids[nth], err);
    json_decref(verdict);
    return result;
}

int communicator_agree_on_id(struct collective *collective, const struct request *request,
                             struct nccl_unique_id *id, struct error *err)
{
    struct call call = call_for(collective, request);
    struct error problem = request->problem;

    return agree(collective, request, &call, &problem, id, err);
}

int communicator_open(struct collective *collective, const struct request *request,
                      struct ncclComm **comm, bool *alone, struct error *err)
{
    struct call call = call_for(collective, request);
    struct error problem = request->problem;

    *alone = false;
    call.scalable = call.world_size >= RANKS_PER_ROOT && call.nccl.init_rank_scalable;
    if (call.scalable)
        call.id_count = (call.world_size - 1) / RANKS_PER_ROOT + 1;
    if (!(call.ids = calloc((size_t)call.id_count, sizeof(*call.ids)))) {
        *alone = true;
        return fail_no_memory(err);
    }
    /* The first selection starts CUDA, and may hang. The second is for the calling thread. */
    if (!problem.status &&
        run(select_device, &call, "CUDA does not start; check nvidia-smi and the kernel log there",
            request->deadline, &problem) == 0)
        (void)select_device(&call, &problem);
    if (agree(collective, request, &call, &problem, call.ids, err) < 0) {
        free(call.ids);
        return -1;
    }
    *alone = true;
    int result = run(init, &call,
                     "NCCL's start does not finish, though all ranks came; check that they reach "
                     "each other on NCCL_SOCKET_IFNAME, and run with NCCL_DEBUG=INFO",
                     clock_now() + request->init_limit, err);
    if (result == 0 || err->status != STATUS_DEADLINE)
        free(call.ids);
    *comm = result == 0 ? call.comm : NULL;
    return result;
}
