/* A test double of libcuda, which only leaves a file in the working folder when it is loaded. */
#include <fcntl.h>

__attribute__((constructor)) static void leave_mark(void)
{
    (void)creat("cuda-was-loaded", 0600);
}
