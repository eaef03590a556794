#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int file_read(const char *path, size_t limit, struct text *contents, struct error *err)
{
    char block[16384];
    /* O_NONBLOCK: a FIFO in the file's place must not hold the caller. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = -1;

    while (fd >= 0 && contents->length <= limit && (got = read(fd, block, sizeof(block))) > 0)
        text_add_bytes(contents, block, (size_t)got);
    int cause = got < 0 ? errno : got > 0 ? EFBIG : contents->failed ? ENOMEM : 0;
    fd_close(&fd);
    if (cause == EFBIG)
        error_set(err, STATUS_FAILED, "%s is larger than the limit of %zu bytes", path, limit);
    else if (cause)
        error_set(err, STATUS_FAILED, "cannot read %s: %s", path, strerror(cause));
    errno = cause;
    return cause ? -1 : 0;
}

int file_write(const char *path, const char *contents, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int result = fd < 0 ? -1 : fd_write_all(fd, contents, strlen(contents));

    if ((fd >= 0 && close(fd) < 0) || result < 0)
        return fail(err, "cannot write %s: %s", path, strerror(errno));
    return 0;
}

int make_parents(const char *path, struct error *err)
{
    char folder[PATH_MAX];

    if (!format_into(folder, sizeof(folder), "%s", path))
        return fail(err, "%s: %s", strerror(ENAMETOOLONG), path);
    for (char *slash = strchr(folder + (*folder == '/'), '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(folder, F_OK) < 0 && mkdir(folder, 0777) < 0 && errno != EEXIST)
            return fail(err, "cannot make the folder %s: %s", folder, strerror(errno));
        *slash = '/';
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

void remove_tree(const char *path)
{
    (void)nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

int fd_raise_limit(long needed, struct error *err)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail(err, "cannot read the limit on open files: %s", strerror(errno));
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < (rlim_t)needed || setrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail(err, "this job needs %ld open files and may have %llu; raise ulimit -Hn",
                    needed, (unsigned long long)limit.rlim_max);
    return 0;
}

void fd_close(int *fd)
{
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

int fd_for_each(void (*visit)(int fd, void *context), void *context)
{
    _Alignas(struct dirent64) char block[4096];
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    long got = -1;

    while (folder >= 0 && (got = syscall(SYS_getdents64, folder, block, sizeof(block))) > 0) {
        for (long at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(block + at);
            const char *digit = block + at + offsetof(struct dirent64, d_name);
            int fd = 0;
            at += entry->d_reclen;
            if (*digit == '.')
                continue;
            for (; *digit; digit++)
                fd = fd * 10 + (*digit - '0');
            if (fd != folder)
                visit(fd, context);
        }
    }
    fd_close(&folder);
    return got < 0 ? -1 : 0;
}

struct kept {
    const int *fds;
    size_t count;
};

static void close_unless_kept(int fd, void *context)
{
    const struct kept *kept = context;

    for (size_t i = 0; i < kept->count; i++) {
        if (kept->fds[i] == fd)
            return;
    }
    if (fd > STDERR_FILENO)
        fd_close(&fd);
}

int fd_close_others(const int *kept, size_t count)
{
    return fd_for_each(close_unless_kept, &(struct kept){kept, count});
}

int fd_write_all(int fd, const char *bytes, size_t count)
{
    while (count > 0) {
        ssize_t written = write(fd, bytes, count);
        if (written >= 0) {
            bytes += written;
            count -= (size_t)written;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

int events_open(struct error *err)
{
    int events = epoll_create1(EPOLL_CLOEXEC);

    return events < 0 ? fail(err, "cannot make an epoll set: %s", strerror(errno)) : events;
}

int events_add(int events, int fd, void *context, struct error *err)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = context};

    if (epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) < 0)
        return fail(err, "cannot watch a socket: %s", strerror(errno));
    return 0;
}

void events_remove(int events, int fd)
{
    /* Fails only if it is not in the set. */
    (void)epoll_ctl(events, EPOLL_CTL_DEL, fd, NULL);
}

int flag_open(struct error *err)
{
    int flag = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    return flag < 0 ? fail(err, "cannot make an eventfd: %s", strerror(errno)) : flag;
}

void flag_raise(int flag)
{
    /* Fails only when the counter is full, and then the flag is up. */
    (void)eventfd_write(flag, 1);
}

void flag_lower(int flag)
{
    eventfd_t count;

    /* Fails only when the flag is down. */
    (void)eventfd_read(flag, &count);
}
