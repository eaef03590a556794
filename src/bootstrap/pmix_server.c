#include "bootstrap/pmix_server.h"

#include <errno.h>
#include <limits.h>
#include <pmix.h>
#include <pmix_server.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/pmix_client.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/text.h"

/* Not the host's own: PMIx overruns a buffer on a long name, and splits one at a comma. */
#define NODE_NAME "localhost"

/* PMIx's callbacks carry no context. */
static struct {
    pmix_nspace_t name;
    char folder[PATH_MAX];
    int abort_flag;
    atomic_bool aborted;
    bool abort_taken;
    struct abort_request abort;
} server = {.abort_flag = -1};

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int status,
                              const char message[], pmix_proc_t procs[], size_t proc_count,
                              pmix_op_cbfunc_t done, void *context)
{
    (void)object, (void)procs, (void)proc_count;
    if (!server.aborted) {
        server.abort = (struct abort_request){
            .rank = (int)proc->rank,
            .status = status,
            .explained = message && strcmp(message, ABORT_EXPLAINED) == 0,
        };
        server.aborted = true;
        flag_raise(server.abort_flag);
    }
    if (done)
        done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

/* All ranks are local, so what they brought is the whole result. PMIx 4 mostly does not ask. */
static pmix_status_t on_fence(const pmix_proc_t procs[], size_t proc_count,
                              const pmix_info_t info[], size_t info_count, char *data, size_t size,
                              pmix_modex_cbfunc_t done, void *context)
{
    (void)procs, (void)proc_count, (void)info, (void)info_count;
    done(PMIX_SUCCESS, data, size, context, free, data);
    return PMIX_SUCCESS;
}

static int check(pmix_status_t status, const char *call, struct error *err)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return 0;
    return fail(err,
                "cannot host a PMIx server: %s failed with %s (%s); check any PMIX_MCA_* "
                "settings, and that the loopback interface is up",
                call, PMIx_Error_string(status), PMIx_Get_version());
}

/* These borrow their strings, so they are not destructed. */
static pmix_info_t info_of(const char *key, pmix_value_t value)
{
    pmix_info_t info = {.value = value};

    (void)format_into(info.key, sizeof(info.key), "%s", key);
    return info;
}

static pmix_info_t string_info(const char *key, const char *string)
{
    return info_of(key, (pmix_value_t){.type = PMIX_STRING, .data.string = (char *)string});
}

static pmix_info_t number_info(const char *key, int number)
{
    return info_of(key, (pmix_value_t){.type = PMIX_UINT32, .data.uint32 = (uint32_t)number});
}

static pmix_info_t map_info(const char *key, char *map)
{
    pmix_info_t info = {0};

    /* A generated map may hold NUL bytes; only PMIx can tell its length. */
    PMIX_INFO_LOAD(&info, key, map, PMIX_REGEX);
    return info;
}

static int register_maps(int size, const char *ranks, struct error *err)
{
    char *node_map = NULL;
    char *rank_map = NULL;
    int result = -1;

    if (check(PMIx_generate_regex(NODE_NAME, &node_map), "PMIx_generate_regex", err) == 0 &&
        check(PMIx_generate_ppn(ranks, &rank_map), "PMIx_generate_ppn", err) == 0) {
        pmix_info_t info[] = {
            map_info(PMIX_NODE_MAP, node_map),       map_info(PMIX_PROC_MAP, rank_map),
            string_info(PMIX_JOBID, server.name),    string_info(PMIX_LOCAL_PEERS, ranks),
            string_info(PMIX_TMPDIR, server.folder), string_info(PMIX_NSDIR, server.folder),
            number_info(PMIX_UNIV_SIZE, size),       number_info(PMIX_JOB_SIZE, size),
            number_info(PMIX_MAX_PROCS, size),       number_info(PMIX_LOCAL_SIZE, size),
            number_info(PMIX_NODE_SIZE, size),
        };
        result =
            check(PMIx_server_register_nspace(server.name, size, info, COUNT_OF(info), NULL, NULL),
                  "PMIx_server_register_nspace", err);
        PMIX_INFO_DESTRUCT(&info[0]);
        PMIX_INFO_DESTRUCT(&info[1]);
    }
    free(rank_map);
    free(node_map);
    return result;
}

static int register_job(int size, struct error *err)
{
    struct text ranks = {0};

    for (int rank = 0; rank < size; rank++)
        text_add(&ranks, "%s%d", rank ? "," : "", rank);
    int result = register_maps(size, text_view(&ranks), err);
    text_free(&ranks);
    return result;
}

static bool make_folder_in(const char *parent)
{
    if (parent && parent[0] == '/' &&
        format_into(server.folder, sizeof(server.folder), "%s/rankup.XXXXXX", parent) &&
        mkdtemp(server.folder))
        return true;
    server.folder[0] = '\0';
    return false;
}

static bool starts_with_any(const char *entry, const char *const *prefixes)
{
    while (*prefixes && !starts_with(entry, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

void server_forget_outer(struct strlist *env)
{
    static const char *const of_launchers[] = {"PMIX_",
                                               "PMI_",
                                               "MPI_LOCAL",
                                               "OMPI_COMM_WORLD_",
                                               "OMPI_MCA_ess_base_",
                                               "OMPI_MCA_orte_ess_",
                                               "OMPI_MCA_orte_hnp_uri=",
                                               "OMPI_MCA_orte_local_daemon_uri=",
                                               "OMPI_MCA_orte_launch=",
                                               "OMPI_MCA_orte_num_nodes=",
                                               "OMPI_MCA_orte_top_session_dir=",
                                               "OMPI_MCA_orte_jobfam_session_dir=",
                                               NULL};
    static const char *const of_users[] = {"PMIX_MCA_", "PMIX_INSTALL_", NULL};

    for (size_t i = env->count; i-- > 0;) {
        const char *entry = env->items[i];
        char name[128];
        if (starts_with_any(entry, of_launchers) && !starts_with_any(entry, of_users) &&
            strchr(entry, '=') &&
            format_into(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry)) {
            env_set(env, name, NULL);
            i = env->count;
        }
    }
}

int server_start(int size, struct error *err)
{
    static pmix_server_module_t callbacks = {.abort = on_abort, .fence_nb = on_fence};
    char token[17];

    if (random_hex(token, sizeof(token), err) < 0 || (server.abort_flag = flag_open(err)) < 0)
        return -1;
    (void)format_into(server.name, sizeof(server.name), SERVER_JOB_PREFIX "%d.%s", size, token);
    if (!make_folder_in(getenv("TMPDIR")) && !make_folder_in("/tmp"))
        return fail(err, "cannot make a folder in /tmp: %s; set TMPDIR to a writable folder",
                    strerror(errno));
    must_succeed(setenv("PMIX_MCA_gds", "hash", 1) | unsetenv("PMIX_NAMESPACE") |
                 unsetenv("PMIX_RANK") | unsetenv("PMIX_SECURITY_MODE"));
    pmix_info_t info[] = {
        string_info(PMIX_SERVER_TMPDIR, server.folder),
        string_info(PMIX_SYSTEM_TMPDIR, server.folder),
        string_info(PMIX_HOSTNAME, NODE_NAME),
    };
    if (check(PMIx_server_init(&callbacks, info, COUNT_OF(info)), "PMIx_server_init", err) < 0)
        return -1;
    return register_job(size, err);
}

int server_prepare_rank(int rank, struct strlist *env, struct error *err)
{
    pmix_proc_t proc = {.rank = (pmix_rank_t)rank};
    char **variables = NULL;

    memcpy(proc.nspace, server.name, sizeof(proc.nspace));
    if (check(PMIx_server_register_client(&proc, geteuid(), getegid(), NULL, NULL, NULL),
              "PMIx_server_register_client", err) < 0 ||
        check(PMIx_server_setup_fork(&proc, &variables), "PMIx_server_setup_fork", err) < 0)
        return -1;
    server_forget_outer(env);
    for (char **variable = variables; variable && *variable; variable++) {
        env_edit(env, *variable);
        free(*variable);
    }
    free(variables);
    /* Open MPI 4 knows no launcher but its own and Slurm, and would run as N worlds of one. */
    env_set(env, "OMPI_MCA_schizo", "^orte,slurm");
    return 0;
}

int server_abort_flag(void)
{
    return server.abort_flag;
}

bool server_take_abort(struct abort_request *request)
{
    flag_lower(server.abort_flag);
    if (!server.aborted || server.abort_taken)
        return false;
    server.abort_taken = true;
    *request = server.abort;
    return true;
}

void server_stop(void)
{
    /* No PMIx_server_finalize: in 4.2.2 it crashes if clients were killed, and the exit is near. */
    if (server.folder[0])
        remove_tree(server.folder);
}
