#include "bootstrap/prompt.h"

#include <string.h>

#include "util/text.h"

static bool is_one_of(const char *word, size_t length, const char *const *names)
{
    for (; *names; names++) {
        if (strlen(*names) == length && strncmp(word, *names, length) == 0)
            return true;
    }
    return false;
}

static bool is_shell(const char *path)
{
    static const char *const shells[] = {"sh",     "ash",     "bash", "dash",  "ksh",    "mksh",
                                         "zsh",    "csh",     "tcsh", "fish",  "nu",     "pwsh",
                                         "python", "ipython", "yash", "xonsh", "elvish", NULL};
    /* A login shell has a dash before its name, and any may have a version after it. */
    const char *name = base_name(path + (path[0] == '-'));
    size_t length = strlen(name);

    while (length && strchr("0123456789.-", name[length - 1]))
        length--;
    return is_one_of(name, length, shells);
}

bool prompt_is_shown_by(char *const *command)
{
    static const char *const with_value[] = {"--rcfile", "--init-file", "-o", "-O", NULL};

    if (!command || !command[0] || !is_shell(command[0]))
        return false;
    bool python = starts_with(base_name(command[0]), "python");
    /* Python may be running a shell that is written in it. */
    if (python && command[1] && is_shell(command[1]))
        command++;
    /* Any operand is a script, or the value of -c or -m, which Python takes without a space too. */
    for (command++; *command && (*command)[0] == '-'; command++) {
        if (python && (*command)[1] != '-' && strpbrk(*command, "cm"))
            return false;
        command += command[1] && is_one_of(*command, strlen(*command), with_value);
    }
    return !*command;
}
