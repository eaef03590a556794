/*
 * Preloaded, a stand-in for a mount that hangs: while the file hung exists, stat and mkdir of a
 * path that starts with mnt/ do not return. Each such call leaves the file stuck.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void wait_for_mount(const char *path)
{
    while (strncmp(path, "mnt/", 4) == 0 && access("hung", F_OK) == 0) {
        (void)mknod("stuck", S_IFREG | 0600, 0);
        (void)usleep(20000);
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int stat(const char *path, struct stat *status)
{
    wait_for_mount(path);
    return fstatat(AT_FDCWD, path, status, 0);
}

int mkdir(const char *path, mode_t mode)
{
    wait_for_mount(path);
    return mkdirat(AT_FDCWD, path, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
