#include "gpu/nccl_id.h"

#include "config.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "util/library.h"
#include "util/text.h"

struct nccl_text nccl_stamp(const char *path)
{
    struct nccl_text out = {""};
    struct stat file;

    if (path && stat(path, &file) == 0)
        (void)format_into(out.text, sizeof(out.text), "%lld %lld", (long long)file.st_size,
                          (long long)file.st_mtime);
    return out;
}

/* Binds nccl unless no library exists. */
static int load(char *const *paths, struct library *library, struct nccl *nccl, struct error *err)
{
    if (!HAVE_NCCL)
        return fail(err, "this rankup was built without NCCL's headers; configure it --with-nccl");
    if (library_load_first(paths, library, err) < 0)
        return -1;
    if (library->handle && nccl_bind(nccl, library->handle, err) < 0)
        return fail(err, "%s is not an NCCL library", library->path);
    return 0;
}

static int make_id(const struct nccl *nccl, const char *path, char *hex, struct error *err)
{
    struct nccl_unique_id id;
    int result = nccl->get_unique_id(&id);

    if (result != 0) {
        /* The root keeps no log, so this is all that anyone learns of the cause. */
        nccl_explain(nccl, result, err);
        return fail(err, "%s cannot make an id: %s", path, err->text);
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
    struct library library;
    struct nccl nccl;
    Dl_info place;

    *id = (struct nccl_id){0};
    if (load(libraries, &library, &nccl, err) < 0)
        return -1;
    if (!library.handle)
        return 0;
    id->version = nccl.version;
    id->library = library.path;
    id->file =
        dladdr(dlsym(library.handle, "ncclGetVersion"), &place) ? place.dli_fname : library.path;
    return make_id(&nccl, library.path, id->hex, err);
}

int nccl_print_version(char *const *libraries)
{
    struct library library;
    struct error problem;
    struct nccl nccl = {0};

    if (load(libraries, &library, &nccl, &problem) < 0)
        return -1;
    const struct nccl_text version = nccl_version_text(nccl.version);
    return puts(library.handle ? version.text : "none") < 0 || fflush(stdout) != 0 ? -1 : 0;
}
