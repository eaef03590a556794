#include "bootstrap/pmix_client.h"

#include <limits.h>
#include <pmix.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/number.h"

enum { ID_MAP_MAX = 1 << 16, CONTACT_MAX = 4096 };

/* PMIx calls back into this from its own thread. */
static struct {
    pmix_proc_t self;
    bool lingers; /* client_leave will pause before it closes the connection */

    /* Of what was started last. */
    const char *operation;
    int flag;
    atomic_bool ended;
    atomic_int status;
    char contact[CONTACT_MAX];
} client;

static pmix_proc_t proc_of(pmix_rank_t rank)
{
    pmix_proc_t proc = client.self;

    proc.rank = rank;
    return proc;
}

static bool is_slurms(void)
{
    return starts_with(client.self.nspace, SLURM_NAMESPACE);
}

static bool is_hosted(void)
{
    return starts_with(client.self.nspace, SERVER_JOB_PREFIX);
}

static pmix_info_t flag_info(const char *key)
{
    pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};

    (void)format_into(info.key, sizeof(info.key), "%s", key);
    return info;
}

/* Asks only this node's server, which answers at once. Numbers come back in decimal. */
static char *get_text(pmix_rank_t rank, const char *key, struct error *err)
{
    pmix_proc_t proc = proc_of(rank);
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
        return text_take(&text);
    error_set(err, STATUS_FAILED, "PMIx cannot give '%s': %s", key, PMIx_Error_string(status));
    return NULL;
}

/* The value of a line such as "Component: munge" in PMIx's banner. */
static void add_banner_field(struct text *text, const char *banner, const char *label)
{
    const char *value = strstr(banner, label);

    if (!value)
        return;
    value += strlen(label);
    value += strspn(value, " ");
    text_add(text, "; %s %.*s", label, (int)strcspn(value, "\n"), value);
}

/* Whether the id is another one outside this user namespace. */
static bool is_remapped(const char *map_file, long id)
{
    struct text map = {0};
    struct error absent;
    bool kept = file_read(map_file, ID_MAP_MAX, &map, &absent) < 0;

    for (char *at = map.data; at && !kept;) {
        long inner = strtol(at, &at, 10);
        long outer = strtol(at, &at, 10);
        long count = strtol(at, &at, 10);
        if (count <= 0)
            break;
        kept = inner == outer && id >= inner && id - inner < count;
    }
    text_free(&map);
    return !kept;
}

static int explain_failed_init(pmix_status_t status, const char *banner, struct error *err)
{
    const char *version = getenv("PMIX_VERSION");
    const char *security = getenv("PMIX_SECURITY_MODE");
    const char *address = getenv("PMIX_SERVER_URI2");
    struct text cause = {0};
    bool refused = status == PMIX_ERR_UNREACH || status == PMIX_ERR_INVALID_CRED;

    if (refused && (is_remapped("/proc/self/uid_map", geteuid()) ||
                    is_remapped("/proc/self/gid_map", getegid())))
        text_add(&cause,
                 "a user namespace has remapped this process to user %ld and group %ld, and the "
                 "server admits only the job's own. Keep them: give pyxis "
                 "--no-container-remap-root, or drop --fakeroot. If that does not help, ",
                 (long)geteuid(), (long)getegid());
    if (refused) {
        text_add(&cause,
                 "the server at %s is unreachable, or refused this client. If the PMIX_* variables "
                 "are left over from another step, unset them; a container must share the host's "
                 "network.",
                 address ? address : "(no PMIX_SERVER_URI2)");
    } else {
        text_add(&cause, "this client lacks a component (%s", PMIx_Error_string(status));
        add_banner_field(&cause, banner, "Framework:");
        add_banner_field(&cause, banner, "Component:");
        text_add(&cause,
                 ") that the server or a PMIX_MCA_* variable asks for. Unset that variable, "
                 "or build rankup against the launcher's PMIx. The server's security modes: %s.",
                 security ? security : "not given");
    }
    const char *own = PMIx_Get_version();
    error_set(err, STATUS_FAILED, "cannot join the job (client: %.*s; server: PMIx %s): %s",
              (int)(strstr(own, " (") ? strstr(own, " (") - own : 64), own,
              version ? version : "of unknown version", text_view(&cause));
    text_free(&cause);
    return -1;
}

/* PMIx prints a banner in every rank for a missing component, even one that it can do without. */
static int init_quietly(struct error *err)
{
    struct text printed = {0};
    int result = 0;

    /* From 4.2.3 on, PMIx_Init loads a whole topology that rankup has no use for. */
    must_succeed(setenv("HWLOC_SYNTHETIC", "pu:1", 1));
    stderr_capture_begin();
    pmix_status_t status = PMIx_Init(&client.self, NULL, 0);
    stderr_capture_end(&printed);
    must_succeed(unsetenv("HWLOC_SYNTHETIC"));
    if (status != PMIX_SUCCESS)
        result = explain_failed_init(status, text_view(&printed), err);
    else if (printed.length && !strstr(printed.data, "requested component was not found"))
        log_message("PMIx says: %s", printed.data);
    text_free(&printed);
    return result;
}

/* Gives false if the list is not one of this job's ranks with this rank in it. */
static bool parse_local_ranks(struct identity *identity, const char *list)
{
    identity->local_rank = -1;
    identity->local_size = 0;
    for (char *end; *list; list = end + (*end == ',')) {
        long rank = strtol(list, &end, 10);
        if (end == list || rank < 0 || rank >= identity->size ||
            identity->local_size == LOCAL_RANKS_MAX)
            return false;
        int at = identity->local_size++;
        for (; at > 0 && identity->local_ranks[at - 1] > rank; at--)
            identity->local_ranks[at] = identity->local_ranks[at - 1];
        identity->local_ranks[at] = (int)rank;
    }
    for (int local = 0; local < identity->local_size; local++) {
        if (identity->local_ranks[local] == identity->rank)
            identity->local_rank = local;
    }
    return identity->local_rank >= 0;
}

/* The same list, the slow way. */
static char *list_ranks_by_host(const struct identity *identity, const char *own_host,
                                struct error *err)
{
    struct text list = {0};

    for (int rank = 0; rank < identity->size; rank++) {
        char *host = get_text((pmix_rank_t)rank, PMIX_HOSTNAME, err);
        if (host && strcmp(host, own_host) == 0)
            text_add(&list, "%d,", rank);
        free(host);
    }
    return text_take(&list);
}

static int read_local_ranks(struct identity *identity, const char *host, struct error *err)
{
    /* Under an mpirun on a host outside the job, PMIX_LOCAL_PEERS is that of another node. */
    char *list = is_slurms() || is_hosted() ? get_text(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, err)
                                            : list_ranks_by_host(identity, host, err);
    int result = list ? 0 : -1;

    if (list && !parse_local_ranks(identity, list))
        result =
            identity->local_size == LOCAL_RANKS_MAX
                ? fail(err, "a node may have %d ranks at most; use more nodes", LOCAL_RANKS_MAX)
                : fail(err,
                       "PMIx lists this node's ranks as '%s', without this one. Slurm does that in "
                       "a heterogeneous step whose components are not "
                       "in the order of their nodes' names; put them in that order",
                       list);
    free(list);
    return result;
}

static int read_identity(struct identity *identity, struct error *err)
{
    char *size = get_text(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, err);
    char *host = size ? get_text((pmix_rank_t)identity->rank, PMIX_HOSTNAME, err) : NULL;
    long number;
    int result = -1;

    if (host && !parse_number(size, identity->rank + 1L, INT_MAX, &number)) {
        error_set(err, STATUS_FAILED, "PMIx gives a job size of %s, which cannot be right", size);
    } else if (host) {
        identity->size = (int)number;
        /* The server of -n is not told the host's name. */
        if (!is_hosted())
            copy_printable(identity->host, sizeof(identity->host), host);
        result = read_local_ranks(identity, host, err);
    }
    free(host);
    free(size);
    return result;
}

int client_join(const char *host, struct identity *identity, struct error *err)
{
    copy_printable(identity->host, sizeof(identity->host), host);
    /* The shared-memory stores have one slot for each rank, and the engine's MPI would get none. */
    must_succeed(setenv("PMIX_MCA_gds", "hash", 1));
    if ((client.flag = flag_open(err)) < 0 || init_quietly(err) < 0)
        return -1;
    (void)format_into(identity->job, sizeof(identity->job), "%s", client.self.nspace);
    identity->rank = (int)client.self.rank;
    identity->can_abort = true;
    return read_identity(identity, err);
}

/* Sets hosts[rank] for the ranks of that node. Gives their number, or -1 if any is set already. */
static int place_ranks_of(const struct identity *identity, const char *node, const char **hosts)
{
    pmix_proc_t *peers = NULL;
    size_t count = 0;
    bool sound = PMIx_Resolve_peers(node, client.self.nspace, &peers, &count) == PMIX_SUCCESS;

    for (size_t i = 0; sound && i < count; i++) {
        sound = peers[i].rank < (pmix_rank_t)identity->size && !hosts[peers[i].rank];
        if (sound)
            hosts[peers[i].rank] = node;
    }
    free(peers);
    return sound ? (int)count : -1;
}

/* One question a node, not one a rank. Gives false unless the answers place each rank once. */
static bool place_ranks_by_node(const struct identity *identity, struct strlist *nodes,
                                const char **hosts)
{
    char *list = NULL;
    int placed = 0;

    if (is_slurms() && PMIx_Resolve_nodes(client.self.nspace, &list) == PMIX_SUCCESS)
        strlist_add_split(nodes, list, ',');
    free(list);
    for (size_t i = 0; i < nodes->count; i++) {
        int count = place_ranks_of(identity, nodes->items[i], hosts);
        if (count < 0)
            return false;
        placed += count;
    }
    return placed == identity->size;
}

/* By host names, since Slurm before 25.05 gives every rank the asker's own PMIX_NODEID. */
static int read_hosts(const struct identity *identity, struct layout *layout, struct error *err)
{
    const char **hosts = allocate((size_t)identity->size, sizeof(*hosts));
    struct strlist nodes = {0};
    bool one_node = identity->local_size == identity->size;
    bool placed = !one_node && place_ranks_by_node(identity, &nodes, hosts);

    for (int rank = 0; layout->ranks == rank && rank < identity->size; rank++) {
        char *asked = one_node || placed ? NULL : get_text((pmix_rank_t)rank, PMIX_HOSTNAME, err);
        const char *host = one_node ? identity->host : placed ? hosts[rank] : asked;
        if (host)
            layout_add(layout, host);
        free(asked);
    }
    strlist_free(&nodes);
    free(hosts);
    return layout->ranks == identity->size ? 0 : -1;
}

int client_read_layout(const struct identity *identity, struct layout *layout, struct error *err)
{
    layout_init(layout, identity->size);
    if (read_hosts(identity, layout, err) < 0)
        return -1;
    layout->own_node = layout->node_of[identity->rank];
    for (int rank = 0, local = 0; rank < identity->size; rank++) {
        bool is_local = local < identity->local_size && identity->local_ranks[local] == rank;
        if (is_local != (layout->node_of[rank] == layout->own_node))
            return fail(
                err, "PMIx's node map and its list of this node's ranks disagree on rank %d", rank);
        local += is_local;
    }
    return 0;
}

struct key {
    pmix_key_t text;
};

static struct key key_of(enum record record, int run)
{
    struct key key;

    (void)format_into(key.text, sizeof(key.text), "rankup.%d.%s", run,
                      record == RECORD_CONTACT ? "contact" : "record");
    return key;
}

int client_put(enum record record, int run, const char *value, struct error *err)
{
    struct key key = key_of(record, run);
    pmix_value_t string = {.type = PMIX_STRING, .data.string = (char *)value};
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key.text, &string);

    if (status == PMIX_SUCCESS)
        status = PMIx_Commit();
    if (status != PMIX_SUCCESS)
        return fail(err, "PMIx does not take '%s': %s", key.text, PMIx_Error_string(status));
    return 0;
}

char *client_get_fenced(int rank, int run, struct error *err)
{
    return get_text((pmix_rank_t)rank, key_of(RECORD_FENCED, run).text, err);
}

int client_count_earlier_runs(int remote_rank)
{
    struct error absent;
    int runs = 0;

    for (char *record; (record = client_get_fenced(remote_rank, runs, &absent)); runs++)
        free(record);
    return runs;
}

static void begin_operation(const char *name)
{
    client.operation = name;
    client.ended = false;
}

static void end_operation(pmix_status_t status)
{
    client.status = status;
    client.ended = true;
    flag_raise(client.flag);
}

static int check_operation(pmix_status_t status, struct error *err)
{
    if (status == PMIX_SUCCESS)
        return 0;
    return fail_with(err, STATUS_DEADLINE, "%s failed (%s)%s", client.operation,
                     PMIx_Error_string(status),
                     status == PMIX_ERR_TIMEOUT
                         ? "; Slurm's own limit is SLURM_PMIX_TIMEOUT seconds, 300 by default"
                         : "; look for errors above");
}

int client_result(struct error *err)
{
    flag_lower(client.flag);
    if (!client.ended)
        return 0;
    return check_operation(client.status, err) < 0 ? -1 : 1;
}

int client_result_flag(void)
{
    return client.flag;
}

static void linger(void *unused)
{
    (void)unused;
    sleep_until(clock_now() + SECOND / 4);
}

/*
 * Before 6.1, a PMIx server acknowledges PMIx_Finalize first and notes it second. Under mpirun, a
 * second thread may see the socket close in between. It takes the rank for dead and leaves it out
 * of the count of all later fences, so MPI_Init hangs. No message tells when it is safe to close.
 * PMIx_Finalize joins PMIx's thread just before it closes, so this, called there, delays its end.
 */
static void delay_disconnect(void)
{
    pthread_key_t key;

    /* If this fails, the race is only as likely as for any other client. */
    if (!client.lingers && pthread_key_create(&key, linger) == 0)
        client.lingers = pthread_setspecific(key, &client) == 0;
}

static void on_fence_end(pmix_status_t status, void *unused)
{
    (void)unused;
    /* Slurm's server and rankup's do both steps on one thread. */
    if (!is_slurms() && !is_hosted())
        delay_disconnect();
    end_operation(status);
}

int client_start_fence(struct error *err)
{
    /* Static, since PMIx may read it until the fence ends. */
    static pmix_info_t collecting;

    collecting = flag_info(PMIX_COLLECT_DATA);
    begin_operation("the PMIx fence");
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, &collecting, 1, on_fence_end, NULL);
    if (status != PMIX_OPERATION_SUCCEEDED)
        return check_operation(status, err);
    on_fence_end(PMIX_SUCCESS, NULL);
    return 0;
}

static void on_contact(pmix_status_t status, pmix_value_t *value, void *unused)
{
    (void)unused;
    if (status == PMIX_SUCCESS &&
        (!value || value->type != PMIX_STRING || !value->data.string ||
         !format_into(client.contact, sizeof(client.contact), "%s", value->data.string)))
        status = PMIX_ERR_TYPE_MISMATCH;
    end_operation(status);
}

int client_start_contact(int run, struct error *err)
{
    /* Static, since PMIx may read them until it answers. */
    static pmix_proc_t first;
    static struct key key;

    first = proc_of(0);
    key = key_of(RECORD_CONTACT, run);
    begin_operation("asking PMIx for rank 0's address");
    return check_operation(PMIx_Get_nb(&first, key.text, NULL, 0, on_contact, NULL), err);
}

const char *client_contact(void)
{
    return client.contact;
}

int client_leave(struct error *err)
{
    pmix_status_t status = PMIx_Finalize(NULL, 0);

    return status == PMIX_SUCCESS ? 0
                                  : fail(err, "cannot leave PMIx: %s", PMIx_Error_string(status));
}

void client_abort(const struct error *reason)
{
    pmix_proc_t self;

    /* If this fails, the caller's own exit is all that is left. */
    if (PMIx_Initialized() || PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS)
        (void)PMIx_Abort(reason->status, ABORT_EXPLAINED, NULL, 0);
}
