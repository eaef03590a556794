#include "keeper/root.h"

#include "config.h"

#if HAVE_NCCL

#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/library.h"
#include "util/text.h"

_Static_assert(sizeof(ncclUniqueId) == NCCL_ID_BYTES, "RANKUP_NCCL_ID has 256 hex digits");

struct nccl_calls {
    __typeof__(ncclGetVersion) *get_version;
    __typeof__(ncclGetUniqueId) *get_unique_id;
    __typeof__(ncclGetErrorString) *get_error_string;
};

static int make_id(void *library, struct nccl_root *root, struct error *err)
{
    struct nccl_calls nccl;
    ncclUniqueId id;

    if (!library_find_call(library, "ncclGetVersion", &nccl.get_version) ||
        !library_find_call(library, "ncclGetUniqueId", &nccl.get_unique_id) ||
        !library_find_call(library, "ncclGetErrorString", &nccl.get_error_string))
        return fail(err, "%s is not an NCCL library", root->library);
    ncclResult_t result = nccl.get_version(&root->version);
    if (result == ncclSuccess)
        result = nccl.get_unique_id(&id);
    if (result != ncclSuccess)
        return fail(err, "%s cannot make an id: %s", root->library, nccl.get_error_string(result));
    /* NCCL copies its configuration files into the environment. */
    if (getenv("NCCL_COMM_ID"))
        return fail(err, "NCCL_COMM_ID is set, by --env or in nccl.conf, so an id would have no "
                         "root; remove that setting");
    hex_encode(root->id, &id, sizeof(id));
    return 0;
}

int nccl_start_root(const struct strlist *libraries, const struct strlist *env,
                    struct nccl_root *root, struct error *err)
{
    *root = (struct nccl_root){0};
    environ = env->items;
    for (size_t i = 0; i < libraries->count; i++) {
        const char *path = libraries->items[i];
        bool is_path = strchr(path, '/') != NULL;
        if (is_path && access(path, F_OK) < 0)
            continue;
        /* Never closed: the root's thread runs in it. */
        void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
        copy_printable(root->library, sizeof(root->library), path);
        if (library)
            return make_id(library, root, err);
        if (is_path)
            return fail(err, "cannot load %s", dlerror());
    }
    return 0;
}

#else

int nccl_start_root(const struct strlist *libraries, const struct strlist *env,
                    struct nccl_root *root, struct error *err)
{
    (void)libraries, (void)env;
    *root = (struct nccl_root){0};
    return fail(err, "this rankup was built without NCCL's headers; configure it --with-nccl");
}

#endif
