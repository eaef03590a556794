/* A bare PMIx client that joins, fences and leaves twice, and prints how each fence ended. */
#include <pmix.h>
#include <stdio.h>

int main(void)
{
    pmix_info_t timeout = {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = 1}};
    pmix_proc_t self;

    for (int round = 1; round <= 2; round++) {
        if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
            return 1;
        printf("fence %d: %s\n", round, PMIx_Error_string(PMIx_Fence(NULL, 0, &timeout, 1)));
        if (PMIx_Finalize(NULL, 0) != PMIX_SUCCESS)
            return 1;
    }
    return 0;
}
