/* Linked into the manylinux wheel only, with ld's --wrap. libpmix looks for its components and
 * settings under the prefix that it was installed in, which a wheel has left behind. PMIX_PREFIX
 * moves that. The engine does not get it, since rankup has copied its environment by now. */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include <pmix.h>
#include <pmix_server.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(PMIx_Init) __real_PMIx_Init, __wrap_PMIx_Init;
__typeof__(PMIx_server_init) __real_PMIx_server_init, __wrap_PMIx_server_init;

static bool move_prefix(void)
{
    char path[PATH_MAX];
    Dl_info library;

    return dladdr(dlsym(RTLD_DEFAULT, "PMIx_Init"), &library) &&
           realpath(library.dli_fname, path) &&
           setenv("PMIX_PREFIX", dirname(dirname(path)), 1) == 0;
}

pmix_status_t __wrap_PMIx_Init(pmix_proc_t *proc, pmix_info_t info[], size_t ninfo)
{
    return move_prefix() ? __real_PMIx_Init(proc, info, ninfo) : PMIX_ERR_INIT;
}

pmix_status_t __wrap_PMIx_server_init(pmix_server_module_t *module, pmix_info_t info[],
                                      size_t ninfo)
{
    return move_prefix() ? __real_PMIx_server_init(module, info, ninfo) : PMIX_ERR_INIT;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
