#include "engine/torchrun_worker.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/command.h"
#include "options/torchrun_values.h"
#include "util/number.h"

#define RUN_PATH                                                                                   \
    "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"

void torchrun_set_defaults(const struct torchrun *torchrun, const struct strlist *env,
                           struct options *options)
{
    long grace = env_number(env, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT");
    bool shares_store =
        torchrun->meeting.is_static || env_number(env, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE") != 1;

    options->store = shares_store ? STORE_RANKUP : STORE_ENGINE;
    options->place.share_gpus = true;
    options->start_timeout = (torchrun->meeting.is_static ? 15L : 10L) * MINUTE;
    options->grace = grace >= 0 ? earlier(grace, INT_MAX) * SECOND : options->grace;
}

/* As Python's string.Template: $name, ${name} and $$. pairs has names and values, and ends in NULL.
 */
static void substitute(const char *text, const char *const *pairs, struct text *out)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

    while (*text) {
        int braces = starts_with(text, "${");
        const char *name = text + 1 + braces, *const *pair = pairs;
        size_t length = *text == '$' ? strspn(name, letters) : 0;
        while (*pair && (strlen(*pair) != length || !starts_with(name, *pair)))
            pair += 2;
        if (*pair && (!braces || name[length] == '}')) {
            text_add(out, "%s", pair[1]);
            text = name + length + braces;
        } else {
            text_add_bytes(out, text, 1);
            text += starts_with(text, "$$") ? 2 : 1;
        }
    }
}

/* So that placeholders_expand gives the text back. */
static void add_literal(struct strlist *list, const char *prefix, const char *text)
{
    struct text escaped = {0};

    for (; *text; text++)
        text_add(&escaped, "%s%c", starts_with(text, "%{") ? "%" : "", *text);
    strlist_add(list, "%s%s", prefix, text_view(&escaped));
    text_free(&escaped);
}

static bool find_beside(const char *program, const char *name, char path[PATH_MAX])
{
    return format_into(path, PATH_MAX, "%.*s%s", (int)(base_name(program) - program), program,
                       name) &&
           access(path, F_OK) == 0;
}

/* That of the real torchrun, which may be the first in PATH or come after a link to this program.
 */
static bool find_python_of_torchrun(const struct strlist *env, char path[PATH_MAX])
{
    struct strlist folders = {0};
    bool is_found = false;

    strlist_add_split(&folders, env_get(env, "PATH"), ':');
    for (size_t i = 0; i < folders.count && !is_found; i++) {
        struct command script = {0};
        struct error absent;
        if (format_into(path, PATH_MAX, "%s/torchrun", folders.items[i]) &&
            command_find(path, env, &script, &absent) == 0 && script.interpreter)
            is_found = starts_with(base_name(script.interpreter), "python")
                           ? format_into(path, PATH_MAX, "%s", script.interpreter)
                           : find_beside(script.path, "python", path);
        command_free(&script);
    }
    strlist_free(&folders);
    return is_found;
}

static void find_python(const char *program, const struct strlist *env, char path[PATH_MAX])
{
    struct command own = {0}, python = {0};
    struct error absent;
    /* An environment's own torchrun runs that environment's Python, whether it is active or not. */
    bool is_in_environment = command_find(program, env, &own, &absent) == 0 &&
                             strcmp(base_name(own.path), "torchrun") == 0 &&
                             (find_beside(own.path, "../pyvenv.cfg", path) ||
                              find_beside(own.path, "../conda-meta", path)) &&
                             find_beside(own.path, "python", path);

    if (!is_in_environment && !find_python_of_torchrun(env, path))
        (void)format_into(path, PATH_MAX,
                          command_find("python", env, &python, &absent) == 0 ? "python"
                                                                             : "python3");
    command_free(&own);
    command_free(&python);
}

static void list_command(const struct torchrun *torchrun, const struct torchrun_worker *worker,
                         const struct strlist *env, bool has_placeholders, struct strlist *command)
{
    const char *const *values = torchrun->values;
    const char *chosen = values[TORCHRUN_RUN_PATH] ? NULL : env_get(env, "PYTHON_EXEC");
    bool has_python = values[TORCHRUN_RUN_PATH] || !values[TORCHRUN_NO_PYTHON];
    struct strlist words = {0};
    char python[PATH_MAX], local_rank[16];

    if (has_python && !chosen)
        find_python(worker->program, env, python);
    add_literal(command, "", !has_python ? torchrun->script : chosen ? chosen : python);
    if (has_python) {
        strlist_add(command, "-u");
        strlist_add_all(command, values[TORCHRUN_RUN_PATH] ? (char *[]){"-c", RUN_PATH, NULL}
                                 : values[TORCHRUN_MODULE] ? (char *[]){"-m", NULL}
                                                           : NULL);
        strlist_add(&words, "%s", torchrun->script);
    }
    strlist_add_all(&words, torchrun->arguments);
    (void)format_into(local_rank, sizeof(local_rank), "%d", worker->local_rank);
    for (size_t i = 0; i < words.count; i++) {
        struct text word = {0};
        substitute(words.items[i], (const char *[]){"local_rank", local_rank, NULL}, &word);
        if (has_placeholders)
            strlist_add(command, "%s", text_view(&word));
        else
            add_literal(command, "", text_view(&word));
        text_free(&word);
    }
    strlist_free(&words);
}

/* They come before those of --env, which so have the last word. */
static void add_variables(const struct torchrun *torchrun, const struct torchrun_worker *worker,
                          const struct strlist *env, struct options *options)
{
    const char *const *values = torchrun->values;
    struct strlist edits = {0};

    if (values[TORCHRUN_ROLE])
        add_literal(&edits, "ROLE_NAME=", values[TORCHRUN_ROLE]);
    if (!torchrun->has_own_id)
        add_literal(&edits, "TORCHELASTIC_RUN_ID=", torchrun->meeting.id);
    if (torchrun->meeting.is_static)
        strlist_add(&edits, "MASTER_ADDR=%s", torchrun->meeting.host);
    if (values[TORCHRUN_MAX_RESTARTS])
        strlist_add(&edits, "TORCHELASTIC_MAX_RESTARTS=%ld",
                    torchrun_number(torchrun, TORCHRUN_MAX_RESTARTS, 0));
    if (values[TORCHRUN_VIRTUAL_LOCAL_RANK])
        strlist_add(&edits, "LOCAL_RANK=0");
    if (!options->threads && !env_get(env, "OMP_NUM_THREADS"))
        strlist_add(&edits, "OMP_NUM_THREADS%s", worker->local_size > 1 ? "=1" : "");
    add_literal(&edits, "TORCHELASTIC_SIGNALS_TO_HANDLE=",
                values[TORCHRUN_SIGNALS] ? values[TORCHRUN_SIGNALS]
                                         : "SIGTERM,SIGINT,SIGHUP,SIGQUIT");
    strlist_add_all(&edits, options->env_edits.items);
    strlist_free(&options->env_edits);
    options->env_edits = edits;
}

/* Two commas stand for one. */
static void split_filters(const char *value, struct strlist *filters)
{
    struct text filter = {0};

    for (const char *at = value; at; at = *at ? at + 1 : NULL) {
        if (*at && (*at != ',' || at[1] == ',')) {
            text_add_bytes(&filter, at, 1);
            at += *at == ',';
        } else {
            strlist_add(filters, "%s", text_view(&filter));
            text_free(&filter);
        }
    }
}

static void make_prefix(const struct torchrun *torchrun, const struct torchrun_worker *worker,
                        const struct strlist *env, struct text *prefix)
{
    const char *role = torchrun->values[TORCHRUN_ROLE], *form = torchrun->values[TORCHRUN_PREFIX];
    char rank[16], local_rank[16], host[HOST_MAX] = "";

    form = form && *form ? form : env_get(env, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE");
    (void)format_into(rank, sizeof(rank), "%d", worker->rank);
    (void)format_into(local_rank, sizeof(local_rank), "%d", worker->local_rank);
    substitute(form && *form ? form : "[${role_name}${local_rank}]:",
               (const char *[]){"role_name", role ? role : "default", "rank", rank, "local_rank",
                                local_rank, "hostname",
                                gethostname(host, sizeof(host) - 1) == 0 ? host : worker->host,
                                NULL},
               prefix);
}

/* Gives whether torchrun's options have anything to say of the output. */
static bool plan_logs(const struct torchrun *torchrun, const struct torchrun_worker *worker,
                      const struct strlist *env, struct torchrun_logs *logs)
{
    const char *const *values = torchrun->values;
    const char *folder = values[TORCHRUN_LOG_DIR] ? values[TORCHRUN_LOG_DIR] : "";
    const char *shown = values[TORCHRUN_RANKS_FILTER] ? values[TORCHRUN_RANKS_FILTER] : "";
    const char *temporary = env_get(env, "TMPDIR");
    int teed = torchrun_streams_of(values[TORCHRUN_TEE], worker->local_rank);
    int logged = teed | torchrun_streams_of(values[TORCHRUN_REDIRECTS], worker->local_rank);
    bool is_hidden = shown[0] && list_has_number(shown, worker->local_rank) <= 0;

    if (strcmp(folder, "/dev/null") == 0)
        return false;
    for (int stream = 0; stream < 2; stream++) {
        struct stream_style *style = &logs->streams[stream];
        style->is_logged = logged >> stream & 1;
        style->is_tagged = (teed >> stream & 1) && !is_hidden;
        style->is_hidden = is_hidden || (style->is_logged && !style->is_tagged);
        split_filters(values[TORCHRUN_STDOUT_FILTERS + stream], &style->filters);
    }
    logs->is_temporary = !folder[0];
    if (folder[0])
        text_add(&logs->folder, "%s", folder);
    else if (logged)
        text_add(&logs->folder, "%s/torchelastic_%.8s",
                 temporary && *temporary ? temporary : "/tmp", worker->token);
    logs->id = torchrun->has_own_id ? NULL : torchrun->meeting.id;
    logs->token = worker->token;
    make_prefix(torchrun, worker, env, &logs->prefix);
    return folder[0] || logged || shown[0];
}

void torchrun_apply(const struct torchrun *torchrun, const struct torchrun_worker *worker,
                    const struct strlist *env, struct options *options)
{
    static struct strlist command;
    static struct torchrun_logs logs;
    const struct torchrun_meeting *meeting = &torchrun->meeting;
    long restarts = torchrun_number(torchrun, TORCHRUN_MAX_RESTARTS, options->watch.restarts);
    long grace = torchrun_number(torchrun, TORCHRUN_SHUTDOWN_TIMEOUT, -1);

    options->torchrun = torchrun;
    options->local_ranks = torchrun->nproc > 0 ? torchrun->nproc : COUNT_AUTO;
    options->per_node = ANSWER_NO;
    options->place.bind_only = false;
    options->watch.restarts = (int)earlier(restarts, RESTARTS_MAX);
    options->grace = grace >= 0 ? grace * SECOND : options->grace;
    options->start_timeout =
        torchrun->join_timeout ? torchrun->join_timeout : options->start_timeout;
    options->port = meeting->is_static && meeting->is_findable ? meeting->port : options->port;
    if (torchrun->values[TORCHRUN_VIRTUAL_LOCAL_RANK])
        options->place.visible = VISIBLE_OWN;
    strlist_add_all(&options->notes, torchrun->notes.items);
    if (!worker)
        return;
    list_command(torchrun, worker, env, options->resume != NULL, &command);
    options->command = command.items;
    add_variables(torchrun, worker, env, options);
    options->watch.torchrun_logs = plan_logs(torchrun, worker, env, &logs) ? &logs : NULL;
}
