#include "util/log.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

/* A verdict quotes a rank's stdout and stderr. */
enum { MESSAGE_SIZE = 4 * ERROR_TEXT_MAX };

static int capture = -1;
static void (*other_sink)(const char *lines);

void log_redirect(void (*sink)(const char *lines))
{
    other_sink = sink;
}

void log_message(const char *format, ...)
{
    char raw[MESSAGE_SIZE] = "";
    char printable[MESSAGE_SIZE];
    struct text lines = {0};
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    copy_printable(printable, sizeof(printable), raw);
    for (const char *line = printable, *end; line; line = *end ? end + 1 : NULL) {
        end = strchrnul(line, '\n');
        text_add(&lines, "rankup: %s%.*s\n", line == printable ? log_prefix : "", (int)(end - line),
                 line);
    }
    /* If stderr fails, there is nowhere left to say so. */
    if (lines.failed)
        log_without_memory(printable);
    else if (other_sink)
        other_sink(lines.data);
    else
        (void)dprintf(log_fd, "%s", lines.data);
    text_free(&lines);
}

bool stderr_is_discarded(void)
{
    struct stat own, null;

    return fstat(log_fd, &own) == 0 && stat("/dev/null", &null) == 0 && S_ISCHR(own.st_mode) &&
           own.st_rdev == null.st_rdev;
}

void stderr_capture_begin(void)
{
    /* Never closed, since another thread may be about to write to it. */
    int copy = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

    /* A plug for a closed stderr would lose its close-on-exec flag. */
    if (copy < 0 || fcntl(STDERR_FILENO, F_GETFD) != 0)
        return;
    log_fd = copy;
    capture = memfd_create("stderr", MFD_CLOEXEC);
    if (capture >= 0 && dup2(capture, STDERR_FILENO) < 0)
        fd_close(&capture);
}

void stderr_capture_end(struct text *printed)
{
    char start[ERROR_TEXT_MAX];

    if (capture < 0)
        return;
    /* Both descriptors are open, so this cannot fail. */
    (void)dup2(log_fd, STDERR_FILENO);
    ssize_t size = pread(capture, start, sizeof(start), 0);
    if (size > 0)
        text_add_bytes(printed, start, (size_t)size);
    fd_close(&capture);
}
