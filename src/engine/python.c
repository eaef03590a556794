#include "engine/python.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/exports.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/text.h"

enum { SMALL_FILE_MAX = 1 << 16 };

/* Adds what matches pattern below folder, whose own name is not a pattern. */
static void add_matches(struct strlist *list, const char *folder, const char *pattern)
{
    struct text full = {0};
    glob_t found = {0};

    for (; *folder; folder++)
        text_add(&full, "%s%c", strchr("*?[{\\", *folder) ? "\\" : "", *folder);
    text_add(&full, "/%s", pattern);
    if (glob(full.data, GLOB_BRACE, NULL, &found) == 0)
        strlist_add_all(list, found.gl_pathv);
    globfree(&found);
    text_free(&full);
}

static bool is_python(const char *path)
{
    return path && starts_with(base_name(path), "python");
}

/* Python's options end with -c, -m or the script. */
static bool skips_sitecustomize(char *const *words)
{
    for (; words && *words && (**words == '-' || !**words); words++) {
        const char *letters = *words + (**words == '-'),
                   *last = letters + strcspn(letters, "EIScmWX-");
        if (*last && strchr("EIScm", *last))
            return strchr("EIS", *last);
        words += *last && *last != '-' && !last[1] && words[1];
    }
    return false;
}

bool python_loads_probe(const struct command *command, char *const *argv)
{
    struct strlist options = {0};

    if (!command->interpreter)
        return is_python(command->path) && !skips_sitecustomize(argv + 1);
    strlist_add_split(&options, command->interpreter_options, ' ');
    bool loads = is_python(command->interpreter) && !skips_sitecustomize(options.items);
    strlist_free(&options);
    return loads;
}

/* PREFIX of PREFIX/bin/python. */
static bool prefix_of(const char *program, char prefix[PATH_MAX])
{
    char folder[PATH_MAX];

    return format_into(folder, sizeof(folder), "%.*s..", (int)(base_name(program) - program),
                       program) &&
           realpath(folder, prefix);
}

/* Whether prefix is a virtual environment; if it sees its base's packages, base is that prefix. */
static bool read_venv(const char *prefix, char base[PATH_MAX])
{
    struct text conf = {0};
    struct error absent;
    char path[PATH_MAX];
    bool is_venv = format_into(path, sizeof(path), "%s/pyvenv.cfg", prefix) &&
                   file_read(path, SMALL_FILE_MAX, &conf, &absent) == 0;
    const char *home = strstr(text_view(&conf), "home = ");

    base[0] = '\0';
    if (home && strstr(text_view(&conf), "include-system-site-packages = true")) {
        home += strlen("home = ");
        if (!format_into(path, sizeof(path), "%.*s/python", (int)strcspn(home, "\r\n"), home) ||
            !prefix_of(path, base))
            base[0] = '\0';
    }
    text_free(&conf);
    return is_venv;
}

/* A line of a .pth file is a folder, unless it is a comment or an import. */
static void add_linked_folders(struct strlist *folders, const char *site)
{
    struct strlist files = {0}, lines = {0};

    add_matches(&files, site, "*.pth");
    for (size_t i = 0; i < files.count; i++) {
        struct text contents = {0};
        struct error unreadable;
        if (file_read(files.items[i], SMALL_FILE_MAX, &contents, &unreadable) == 0)
            strlist_add_split(&lines, text_view(&contents), '\n');
        text_free(&contents);
    }
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        line[strcspn(line, "\r")] = '\0';
        if (line[0] == '/')
            strlist_add(folders, "%s", line);
        else if (line[0] && line[0] != '#' && !starts_with(line, "import "))
            strlist_add(folders, "%s/%s", site, line);
    }
    strlist_free(&lines);
    strlist_free(&files);
}

static void add_site_folders(struct strlist *folders, const char *prefix, const char *version)
{
    static const char *const patterns[][2] = {
        {"lib*/", "/site-packages"},
        {"local/lib*/", "/*-packages"},
    };
    char pattern[PATH_MAX];
    struct strlist sites = {0};

    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (format_into(pattern, sizeof(pattern), "%s%s%s", patterns[i][0], version,
                        patterns[i][1]))
            add_matches(&sites, prefix, pattern);
    }
    add_matches(&sites, prefix, "lib/python3/dist-packages");
    for (size_t i = 0; i < sites.count; i++) {
        strlist_add(folders, "%s", sites.items[i]);
        add_linked_folders(folders, sites.items[i]);
    }
    strlist_free(&sites);
}

static void describe(const char *program, const struct strlist *env, struct python *python)
{
    char real[PATH_MAX], prefix[PATH_MAX], base[PATH_MAX], user[PATH_MAX];

    if (!realpath(program, real) || !prefix_of(program, prefix))
        return;
    const char *version = starts_with(base_name(real), "python3.") ? base_name(real) : "python3.*";
    /* A virtual environment's python is a link to its base's; any other link is followed. */
    if (read_venv(prefix, base))
        add_site_folders(&python->folders, prefix, version);
    else if (prefix_of(real, prefix))
        memcpy(base, prefix, sizeof(base));
    if (base[0] && env_get(env, "HOME") && !env_get(env, "PYTHONNOUSERSITE") &&
        format_into(user, sizeof(user), "%s/.local", env_get(env, "HOME")))
        add_site_folders(&python->folders, user, version);
    if (base[0])
        add_site_folders(&python->folders, base, version);
    python->prefix = must_have(strdup(prefix));
}

void python_find(const struct command *command, const struct strlist *env, struct python *python)
{
    const char *program = is_python(command->path) ? command->path : command->interpreter;
    const char *active =
        env_get(env, "VIRTUAL_ENV") ? env_get(env, "VIRTUAL_ENV") : env_get(env, "CONDA_PREFIX");
    char path[PATH_MAX];

    *python = (struct python){0};
    /* pip starts a script with /bin/sh where the path of its python is long or has spaces. */
    if (!is_python(program) && command->interpreter &&
        format_into(path, sizeof(path), "%.*s../pyvenv.cfg",
                    (int)(base_name(command->path) - command->path), command->path) &&
        access(path, F_OK) == 0) {
        memcpy(path + strlen(path) - strlen("../pyvenv.cfg"), "python", sizeof("python"));
        program = path;
    }
    if (!is_python(program))
        program = active && format_into(path, sizeof(path), "%s/bin/python", active) ? path : NULL;
    strlist_add_split(&python->folders, env_get(env, "PYTHONPATH"), ':');
    if (program)
        describe(program, env, python);
}

static void add_package_files(const struct python *python, const char *pattern,
                              struct strlist *paths)
{
    for (size_t i = 0; i < python->folders.count; i++)
        add_matches(paths, python->folders.items[i][0] ? python->folders.items[i] : ".", pattern);
}

bool python_has_package(const struct python *python, const char *name)
{
    struct strlist found = {0};
    char pattern[PATH_MAX];

    if (format_into(pattern, sizeof(pattern), "%s/__init__.py", name))
        add_package_files(python, pattern, &found);
    bool has = found.count > 0;
    strlist_free(&found);
    return has;
}

struct library {
    const char *stem;
    const char *versions; /* a pattern */
    const char *symbol;   /* one that a profiler's wrappers are unlikely to define */
};

/* The loader read its own copy of this variable before --env could change it. */
static void add_library_path_files(const struct strlist *env, const char *pattern,
                                   struct strlist *paths)
{
    struct strlist folders = {0};

    strlist_add_split(&folders, env_get(env, "LD_LIBRARY_PATH"), ':');
    for (size_t i = 0; i < folders.count; i++) {
        if (folders.items[i][0])
            add_matches(paths, folders.items[i], pattern);
    }
    strlist_free(&folders);
}

/* A preloaded library wins by its symbols, whatever its name. */
static void add_preloaded(const struct strlist *env, const struct library *library,
                          struct strlist *paths)
{
    char name[PATH_MAX], soname[32];

    (void)format_into(soname, sizeof(soname), "%s.so", library->stem);
    for (const char *list = env_get(env, "LD_PRELOAD"); list && *(list += strspn(list, " :"));) {
        struct strlist files = {0};
        size_t length = strcspn(list, " :");
        (void)format_into(name, sizeof(name), "%.*s", (int)length, list);
        list += length;
        if (strchr(name, '/'))
            strlist_add(&files, "%s", name);
        else
            add_library_path_files(env, name, &files);
        if (files.count && exports_include(files.items[0], library->symbol))
            strlist_add(paths, "%s", files.items[0]);
        else if (!files.count && starts_with(name, soname))
            strlist_add(paths, "%s", name);
        strlist_free(&files);
    }
}

static void list_library(const struct python *python, const struct strlist *env,
                         const struct library *library, struct strlist *paths)
{
    char pattern[128];

    add_preloaded(env, library, paths);
    /* NVIDIA's wheels, then PyTorch's own copy, whose name may have a hash, then conda's. */
    (void)format_into(pattern, sizeof(pattern),
                      "{nvidia/*,torch}/lib/%s{,-[0-9a-f][0-9a-f]??????}.so.%s", library->stem,
                      library->versions);
    add_package_files(python, pattern, paths);
    (void)format_into(pattern, sizeof(pattern), "lib/%s.so.%s", library->stem, library->versions);
    if (python->prefix && strcmp(python->prefix, "/usr") != 0)
        add_matches(paths, python->prefix, pattern);
    add_library_path_files(env, base_name(pattern), paths);
}

void python_list_nccl(const struct python *python, const struct strlist *env, struct strlist *paths)
{
    list_library(python, env, &(struct library){"libnccl", "2", "ncclGetErrorString"}, paths);
    strlist_add(paths, "libnccl.so.2");
}

void python_list_cuda_runtimes(const struct python *python, const struct strlist *env,
                               struct strlist *paths)
{
    list_library(python, env,
                 &(struct library){"libcudart", "{[1-9][0-9],11.0}", "cudaDeviceGetPCIBusId"},
                 paths);
    strlist_add_split(paths, "libcudart.so libcudart.so.13 libcudart.so.12 libcudart.so.11.0", ' ');
}

void python_free(struct python *python)
{
    free(python->prefix);
    strlist_free(&python->folders);
    *python = (struct python){0};
}
