#include "watcher/oom.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/text.h"

#define CGROUPS "/sys/fs/cgroup"
#define COUNT_KEY "\noom_kill "

enum { FILE_MAX = 1 << 16 };

bool oom_find_counter(const char *cgroups, char *path, size_t size)
{
    const char *v1 = strstr(cgroups, ":memory:/"), *v2 = strstr(cgroups, "0::/");
    const char *group = v1 ? strchr(v1, '/') : v2 ? strchr(v2, '/') : "";
    size_t length = strcspn(group, "\n");
    const char *step = memmem(group, length, "/step_", strlen("/step_"));

    if (!step)
        return false;
    /* Only version 2 counts a kill in the groups above the victim's too. */
    if (v1)
        return format_into(path, size, CGROUPS "/memory%.*s/memory.oom_control", (int)length,
                           group);
    length = (size_t)(step + 1 - group) + strcspn(step + 1, "/\n");
    return format_into(path, size, CGROUPS "%.*s/memory.events", (int)length, group);
}

long oom_count_kills(void)
{
    struct text cgroups = {0}, events = {0};
    struct error absent;
    char path[PATH_MAX];
    bool found = file_read("/proc/self/cgroup", FILE_MAX, &cgroups, &absent) == 0 &&
                 oom_find_counter(text_view(&cgroups), path, sizeof(path)) &&
                 file_read(path, FILE_MAX, &events, &absent) == 0;
    const char *line = found ? strstr(text_view(&events), COUNT_KEY) : NULL;
    long count = line ? strtol(line + strlen(COUNT_KEY), NULL, 10) : -1;

    text_free(&cgroups);
    text_free(&events);
    return count;
}
