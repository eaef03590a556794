#include "engine/command.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/memory.h"
#include "util/text.h"

/* As much of a file's start as the kernel looks at. */
enum { HEAD_SIZE = 256 };

/* 0, or the errno that exec would give. */
static int why_not_executable(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

static void explain_absence(const char *name, const char *search_path, struct error *err)
{
    if (strchr(name, '/'))
        error_set(err, STATUS_NOT_FOUND,
                  "cannot run '%s': no such file; check the path, and that every node sees it",
                  name);
    else if (name[0] && access(name, F_OK) == 0)
        error_set(err, STATUS_NOT_FOUND, "cannot run '%s': it is not in PATH; write %s%s", name,
                  ends_with(name, ".py") ? "python " : "./", name);
    else
        error_set(err, STATUS_NOT_FOUND,
                  "cannot run '%s': command not found; activate its environment first, or give its "
                  "full path (PATH=%s)",
                  name, search_path);
}

static char *search(const char *name, const struct strlist *env, struct error *err)
{
    const char *search_path = env_get(env, "PATH") ? env_get(env, "PATH") : "/bin:/usr/bin";
    struct strlist folders = {0};
    struct text path = {0};
    bool refused = false;

    strlist_add_split(&folders, strchr(name, '/') ? "" : search_path, ':');
    for (size_t i = 0; name[0] && i < folders.count; i++) {
        const char *folder = folders.items[i][0] ? folders.items[i] : ".";
        text_add(&path, "%s%s%s", strchr(name, '/') ? "" : folder, strchr(name, '/') ? "" : "/",
                 name);
        int cause = why_not_executable(text_view(&path));
        if (!cause)
            break;
        /* As in a shell, a folder, or one that cannot be searched, hides nothing later in PATH. */
        bool counts = strchr(name, '/') ? cause != ENOENT && cause != ENOTDIR
                                        : cause == EACCES && access(path.data, F_OK) == 0;
        if (counts && !refused)
            error_set(err, STATUS_CANNOT_RUN, "cannot run '%s': %s; %s", path.data, strerror(cause),
                      cause == EACCES
                          ? "make it executable with chmod +x, or name its interpreter first"
                          : "name a program");
        refused |= counts;
        text_free(&path);
    }
    strlist_free(&folders);
    if (path.data)
        return text_take(&path);
    if (!refused)
        explain_absence(name, search_path, err);
    return NULL;
}

static int read_interpreter(struct command *command, char *line, const struct strlist *env,
                            struct error *err)
{
    struct error unknown;
    char *rest;

    line[strcspn(line, "\n")] = '\0';
    if (ends_with(line, "\r"))
        return fail_with(err, STATUS_CANNOT_RUN,
                         "cannot run '%s': its #! line has a Windows line end; convert it with "
                         "dos2unix",
                         command->path);
    const char *program = strtok_r(line, " \t", &rest);
    int cause = program ? why_not_executable(program) : ENOENT;
    if (cause)
        return fail_with(
            err, STATUS_CANNOT_RUN,
            "cannot run '%s': its interpreter '%s' fails with: %s; correct its #! line",
            command->path, program ? program : "", strerror(cause));
    if (strcmp(base_name(program), "env") != 0) {
        command->interpreter = must_have(strdup(program));
        replace_string(&command->interpreter_options, rest);
        return 0;
    }
    do
        program = strtok_r(NULL, " \t", &rest);
    while (program && (program[0] == '-' || strchr(program, '=')));
    /* env has ways of its own, and reports its own failure. */
    command->interpreter = program ? search(program, env, &unknown) : NULL;
    replace_string(&command->interpreter_options, program ? rest : NULL);
    return 0;
}

int command_find(const char *name, const struct strlist *env, struct command *command,
                 struct error *err)
{
    char head[HEAD_SIZE + 1] = "";

    *command = (struct command){.path = search(name, env, err)};
    if (!command->path)
        return -1;
    /* A program may be executable without being readable. */
    int fd = open(command->path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, head, HEAD_SIZE);
    fd_close(&fd);
    if (starts_with(head, "#!"))
        return read_interpreter(command, head + 2, env, err);
    if (size >= 0 && strlen(head) == (size_t)size)
        return fail_with(err, STATUS_CANNOT_RUN,
                         "cannot run '%s': it is text that does not start with #!; add that line, "
                         "or name its interpreter first",
                         command->path);
    return 0;
}

void command_free(struct command *command)
{
    free(command->path);
    free(command->interpreter);
    free(command->interpreter_options);
    *command = (struct command){0};
}
