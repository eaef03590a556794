#include "watcher/preparation.h"

#include "watcher/probe_files.h"
#include "watcher/standby.h"

/* An engine runs just as well without. */
static void add_probe(struct preparation *work)
{
    struct error ignored;

    strlist_free(&work->env);
    strlist_add_all(&work->env, work->program.env);
    if (work->lists_imports)
        standby_ask_for_imports(&work->env);
    if (probe_files_install(work->setup->runtime_dir->folder, work->probe_socket, &work->env,
                            &ignored) == 0)
        work->program.env = work->env.items;
}

static void prepare_on_thread(void *argument)
{
    struct preparation *work = argument;
    const struct watcher_setup *setup = work->setup;

    work->plan = (struct output_plan){setup->options, setup->host, setup->rank, setup->size,
                                      .shares_console = setup->shares_console};
    work->result = setup->prepare(setup->context, work->restart, &work->program,
                                  &work->plan.log_folder, &work->err);
    if (work->result == 0 && work->program.path)
        output_open_logs(&work->plan);
    if (work->result == 0 && work->program.path && work->probe_socket)
        add_probe(work);
}

int preparation_start(struct preparation *work, const struct message *restart, struct error *err)
{
    message_release(work->restart);
    work->restart = restart ? message_keep(restart) : NULL;
    return thread_start(&work->thread, prepare_on_thread, work, err);
}

int preparation_finish(struct preparation *work, struct error *err)
{
    thread_finish(&work->thread);
    if (work->result < 0)
        *err = work->err;
    return work->result;
}
