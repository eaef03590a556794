/* The floor for any PMIx launcher: Init, Put, Fence, Finalize and exec, with the hash store. */
#include <pmix.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    pmix_proc_t self;
    pmix_value_t value = {.type = PMIX_STRING, .data.string = "here"};
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                           .value = {.type = PMIX_BOOL, .data.flag = true}};

    if (argc < 2 || setenv("PMIX_MCA_gds", "hash", 1) < 0 ||
        PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS ||
        PMIx_Put(PMIX_GLOBAL, "bare", &value) != PMIX_SUCCESS || PMIx_Commit() != PMIX_SUCCESS ||
        PMIx_Fence(NULL, 0, &collect, 1) != PMIX_SUCCESS || PMIx_Finalize(NULL, 0) != PMIX_SUCCESS)
        return 1;
    execvp(argv[1], argv + 1);
    return 1;
}
