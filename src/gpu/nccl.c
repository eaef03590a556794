#include "gpu/nccl.h"

#include "util/library.h"
#include "util/text.h"

int nccl_bind(struct nccl *nccl, void *library, struct error *err)
{
    int (*get_version)(int *version);

    *nccl = (struct nccl){0};
    if (!library_find_call(library, "ncclGetVersion", &get_version) ||
        !library_find_call(library, "ncclGetErrorString", &nccl->error_string) ||
        !library_find_call(library, "ncclGetUniqueId", &nccl->get_unique_id) ||
        !library_find_call(library, "ncclCommInitRank", &nccl->init_rank))
        return fail(err, "it lacks NCCL's functions");
    (void)library_find_call(library, "ncclGetLastError", &nccl->last_error);
    (void)library_find_call(library, "ncclCommInitRankScalable", &nccl->init_rank_scalable);
    return nccl_check(nccl, "ncclGetVersion", get_version(&nccl->version), err);
}

int nccl_bind_loaded(struct nccl *nccl, struct error *err)
{
    if (dlsym(RTLD_DEFAULT, "ncclGetVersion"))
        return nccl_bind(nccl, RTLD_DEFAULT, err);
    /* One that a plug-in or an interpreter loaded for itself. Never closed: ids live in it. */
    void *library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return fail(err, "the program has not loaded libnccl.so.2; link it with -lnccl, or load "
                         "that library first");
    return nccl_bind(nccl, library, err);
}

void nccl_explain(const struct nccl *nccl, int result, struct error *err)
{
    const char *detail = nccl->last_error ? nccl->last_error(NULL) : NULL;
    bool detailed = detail && detail[0];

    error_set(err, STATUS_FAILED, "%s%s%s", nccl->error_string(result), detailed ? ": " : "",
              detailed ? detail : "");
}

int nccl_check(const struct nccl *nccl, const char *call, int result, struct error *err)
{
    if (result == 0)
        return 0;
    nccl_explain(nccl, result, err);
    return fail(err, "%s failed: %s", call, err->text);
}

struct nccl_text nccl_version_text(int version)
{
    /* The code gained a digit with release 2.9. */
    int major = version < 10000 ? 1000 : 10000;
    struct nccl_text out;

    (void)format_into(out.text, sizeof(out.text), "%d.%d.%d", version / major,
                      version % major / 100, version % 100);
    return out;
}
