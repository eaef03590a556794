#include "engine/wrappers.h"

#include <ctype.h>
#include <string.h>

#include "util/text.h"

/* Lists have a space between their words. */
struct wrapper {
    const char *names;
    const char *verbs;   /* one of which comes first among its operands; or NULL */
    int operands;        /* between that and the command */
    const char *letters; /* the options whose value may be the next word */
    const char *longs;
};

static const struct wrapper wrappers[] = {
    {"env", NULL, 0, "uCa", "unset chdir argv0"},
    {"nohup setsid command exec", NULL, 0, "a", ""},
    {"time", NULL, 0, "fo", "format output"},
    {"timeout", NULL, 1, "ks", "kill-after signal"},
    {"nice", NULL, 0, "n", "adjustment"},
    {"ionice", NULL, 0, "cn", "class classdata"},
    {"chrt", NULL, 1, "TPD", "sched-runtime sched-period sched-deadline"},
    {"taskset", NULL, 1, "", ""},
    {"prlimit", NULL, 0, "", ""},
    {"stdbuf", NULL, 0, "ioe", "input output error"},
    {"numactl", NULL, 0, "imNCpPw",
     "interleave membind cpunodebind physcpubind preferred preferred-many weighted-interleave"},
    {"unshare", NULL, 0, "RwSG", "root wd setuid setgid map-user map-group propagation"},
    {"flock", NULL, 1, "wE", "timeout wait conflict-exit-code"},
    {"strace", NULL, 0, "abeEIoOpPsSuUX", "output trace"},
    {"nsys", "profile launch", 0, "bcdefnopstwxy",
     "output trace sample capture-range capture-range-end force-overwrite delay duration stats "
     "cpuctxsw cuda-memory-usage gpu-metrics-devices"},
    {"uv", "run", 0, "pwfiCP",
     "python with with-editable with-requirements project directory package extra no-extra group "
     "no-group only-group env-file index default-index index-url extra-index-url index-strategy "
     "find-links cache-dir config-file link-mode resolution prerelease exclude-newer color"},
    {"uvx", NULL, 0, "pwfi", "python with from index index-url extra-index-url"},
    {"conda mamba micromamba", "run", 0, "nprae", "name prefix cwd root-prefix attach env"},
    {"poetry pdm pipenv hatch rye pixi", "run", 0, "CPpe",
     "directory project venv env environment manifest-path"},
    {"apptainer singularity", "exec run", 1, "BHoSW",
     "bind home overlay scratch workdir env env-file pwd cwd mount no-mount hostname network "
     "network-args dns security add-caps drop-caps fusemount"},
    {"docker podman podman-hpc", "run exec", 1, "ehlmpuvw",
     "env env-file volume mount workdir user name hostname network net ipc pid gpus device "
     "shm-size ulimit cap-add security-opt runtime memory cpus publish label group-add"},
    {"enroot", "start", 1, "cem", "conf env mount rc"},
    {"ch-run", NULL, 1, "bcgu", "bind cd gid uid"},
    {"shifter", NULL, 0, "eimV", "env env-file image module volume"},
};

static bool is_among(const char *list, const char *word)
{
    for (; *list; list += strspn(list, " ")) {
        size_t length = strcspn(list, " ");
        if (length == strlen(word) && starts_with(list, word))
            return true;
        list += length;
    }
    return false;
}

static bool is_assignment(const char *word)
{
    return word[0] != '-' && word[strcspn(word, "=/")] == '=';
}

static bool takes_next_word(const struct wrapper *wrapper, const char *option)
{
    if (option[1] == '-')
        return is_among(wrapper->longs, option + 2);
    const char *letter = strpbrk(option, wrapper->letters);
    return letter && !letter[1];
}

/* Gives NULL if the words are some other use of that program, such as `uv pip`. */
static char *const *skip_one(const struct wrapper *wrapper, char *const *at)
{
    const char *verbs = wrapper->verbs;
    int operands = wrapper->operands;

    for (; *at; at++) {
        if (**at == '-') {
            /* The first only looks the command up, and the second has a script. */
            if ((is_among(wrapper->names, "command") && is_among("-v -V", *at)) ||
                (is_among(wrapper->names, "env") && starts_with(*at, "-S")))
                return NULL;
            at += at[1] && takes_next_word(wrapper, *at);
        } else if (verbs) {
            if (!is_among(verbs, *at))
                return NULL;
            verbs = NULL;
        } else if (!is_assignment(*at) && operands-- == 0) {
            return at;
        }
    }
    return NULL;
}

char *const *wrappers_skip(char *const *command)
{
    for (char *const *next = command; next && *next;) {
        command = next;
        next = NULL;
        for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
            if (is_among(wrappers[i].names, base_name(*command)))
                next = skip_one(&wrappers[i], command + 1);
        }
    }
    return command;
}

/* *arguments becomes the script's $0 and all after it. */
static const char *find_script(char *const *command, char *const **arguments)
{
    const char *name = base_name(*command++);
    bool has_script = false;

    if (strcmp(name, "env") == 0 && *command && starts_with(*command, "-S")) {
        const char *script = (*command)[2] ? *command + 2 : *++command;
        *arguments = command;
        return script;
    }
    if (!is_among("sh bash dash ash ksh zsh", name))
        return NULL;
    for (; *command && (**command == '-' || **command == '+'); command++) {
        bool is_long = (*command)[1] == '-';
        has_script |= !is_long && strchr(*command, 'c');
        command += command[1] && (is_long ? is_among("--rcfile --init-file", *command)
                                          : strpbrk(*command, "oO") != NULL);
    }
    *arguments = command + 1;
    return has_script ? *command : NULL;
}

/* Adds the word at *text, less its quotes, and steps past it. A $(...) is part of it. */
static void take_word(const char **text, struct text *word)
{
    const char *at = *text;
    char quote = '\0';
    int depth = 0;

    for (; *at; at++) {
        bool opens = *at == '(' && ends_with(text_view(word), "$");
        if (!quote && !depth && !opens && strchr(" \t\r\n;&|()", *at))
            break;
        if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = (char)(quote ? '\0' : *at);
        } else if (*at == '\\' && at[1] && quote != '\'') {
            at++;
            text_add_bytes(word, at, *at != '\n');
        } else {
            depth += quote ? 0 : (*at == '(') - (*at == ')' && depth);
            text_add_bytes(word, at, 1);
        }
    }
    *text = at;
}

static bool reads_workers_variable(const char *text)
{
    static const char *const names[] = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"};

    for (; (text = strchr(text, '$')); text++) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            const char *name = text + 1 + (text[1] == '{');
            if (starts_with(name, names[i]) && !isalnum((unsigned char)name[strlen(names[i])]))
                return true;
        }
    }
    return false;
}

/* Gives whether the next word may still be a command's name. */
static bool add_word(struct script *script, const char *word, bool is_first, char *const *arguments)
{
    script->varies |= starts_with(word, "<<") || (is_first && is_among("if case [ [[ test", word));
    if (is_first && (is_assignment(word) || is_among("if then else elif do ! {", word)))
        return true;
    if (is_among("$@ ${@} $*", word))
        strlist_add_all(&script->words, *arguments ? arguments + 1 : NULL);
    else if (word[0])
        strlist_add(&script->words, "%s",
                    strcmp(word, "$0") == 0 && *arguments ? *arguments : word);
    return is_first && !word[0];
}

bool wrappers_add_script(char *const *command, struct script *script)
{
    char *const *arguments = NULL;
    const char *text = *command ? find_script(command, &arguments) : NULL;
    bool is_first = true;

    if (!text)
        return false;
    script->varies |= reads_workers_variable(text);
    while (*(text += strspn(text, " \t\r"))) {
        struct text word = {0};
        if (*text == '#') {
            text += strcspn(text, "\n");
        } else if (strchr("\n;&|()", *text)) {
            strlist_add(&script->words, SCRIPT_END);
            is_first = true;
            text++;
        } else {
            take_word(&text, &word);
            is_first = add_word(script, text_view(&word), is_first, arguments);
        }
        text_free(&word);
    }
    if (strcmp(base_name(*command), "env") == 0)
        strlist_add_all(&script->words, arguments + 1);
    strlist_add(&script->words, SCRIPT_END);
    return true;
}
