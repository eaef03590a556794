#include "gpu/nccl_id.h"

#include "config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/library.h"
#include "util/text.h"

struct nccl_text nccl_version_text(long version)
{
    struct nccl_text out;

    (void)format_into(out.text, sizeof(out.text), "%ld.%ld.%ld", version / 10000,
                      version / 100 % 100, version % 100);
    return out;
}

struct nccl_text nccl_stamp(const char *path)
{
    struct nccl_text out = {""};
    struct stat file;

    if (path && stat(path, &file) == 0)
        (void)format_into(out.text, sizeof(out.text), "%lld %lld", (long long)file.st_size,
                          (long long)file.st_mtime);
    return out;
}

#if HAVE_NCCL

#include <nccl.h>

_Static_assert(sizeof(ncclUniqueId) == 128, "RANKUP_NCCL_ID has 256 hex digits");

struct nccl {
    const char *name; /* as it was asked for; NULL if no library exists */
    const char *file;
    int version;
    __typeof__(ncclGetUniqueId) *get_unique_id;
    __typeof__(ncclGetErrorString) *get_error_string;
    const char *(*get_last_error)(ncclComm_t comm); /* NULL before NCCL 2.13 */
};

static int find_calls(void *library, struct nccl *nccl, struct error *err)
{
    __typeof__(ncclGetVersion) *get_version;
    Dl_info place;

    if (!library_find_call(library, "ncclGetVersion", &get_version) ||
        !library_find_call(library, "ncclGetUniqueId", &nccl->get_unique_id) ||
        !library_find_call(library, "ncclGetErrorString", &nccl->get_error_string) ||
        get_version(&nccl->version) != ncclSuccess)
        return fail(err, "%s is not an NCCL library", nccl->name);
    (void)library_find_call(library, "ncclGetLastError", &nccl->get_last_error);
    nccl->file = dladdr(dlsym(library, "ncclGetVersion"), &place) ? place.dli_fname : nccl->name;
    return 0;
}

static int load(char *const *libraries, struct nccl *nccl, struct error *err)
{
    for (*nccl = (struct nccl){0}; libraries && *libraries; libraries++) {
        bool is_path = strchr(*libraries, '/') != NULL;
        if (is_path && access(*libraries, F_OK) < 0)
            continue;
        /* Never closed: the root's thread runs in it. */
        void *library = dlopen(*libraries, RTLD_LAZY | RTLD_LOCAL);
        if (library) {
            nccl->name = *libraries;
            return find_calls(library, nccl, err);
        }
        if (is_path)
            return fail(err, "cannot load %s", dlerror());
    }
    return 0;
}

static int make_id(const struct nccl *nccl, char *hex, struct error *err)
{
    ncclUniqueId id;
    ncclResult_t result = nccl->get_unique_id(&id);

    if (result != ncclSuccess) {
        /* The root keeps no log, so this is all that anyone learns of the cause. */
        const char *detail = nccl->get_last_error ? nccl->get_last_error(NULL) : "";
        return fail(err, "%s cannot make an id: %s%s%s", nccl->name, nccl->get_error_string(result),
                    detail[0] ? ": " : "", detail);
    }
    /* NCCL copies its configuration files into the environment. */
    if (getenv("NCCL_COMM_ID"))
        return fail(err, "NCCL_COMM_ID is set, by --env or in nccl.conf, so an id would have no "
                         "root; remove that setting");
    hex_encode(hex, &id, sizeof(id));
    return 0;
}

int nccl_make_id(char *const *libraries, struct nccl_id *id, struct error *err)
{
    struct nccl nccl;

    if (load(libraries, &nccl, err) < 0)
        return -1;
    *id = (struct nccl_id){.version = nccl.version, .library = nccl.name, .file = nccl.file};
    return nccl.name ? make_id(&nccl, id->hex, err) : 0;
}

int nccl_print_version(char *const *libraries)
{
    struct error problem;
    struct nccl nccl;

    if (load(libraries, &nccl, &problem) < 0)
        return -1;
    const struct nccl_text version = nccl_version_text(nccl.version);
    return puts(nccl.name ? version.text : "none") < 0 || fflush(stdout) != 0 ? -1 : 0;
}

#else

int nccl_make_id(char *const *libraries, struct nccl_id *id, struct error *err)
{
    (void)libraries, (void)id;
    return fail(err, "this rankup was built without NCCL's headers; configure it --with-nccl");
}

int nccl_print_version(char *const *libraries)
{
    (void)libraries;
    return -1;
}

#endif
