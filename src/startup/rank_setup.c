#include "startup/rank_setup.h"

#include "config.h"

#include <string.h>

#include "engine/resume.h"

int rank_setup_describe(struct start *start, const struct identity *identity,
                        const struct node_plan *plan, const struct job_info *info,
                        struct rank_setup *setup, struct error *err)
{
    const struct address *own = &setup->own_address;
    bool has_network = plan->nodes > 1 && !identity->is_one_machine;

    if (address_toward(info->master_addr, &setup->own_address, err) < 0)
        return -1;
    setup->info = (struct rank_info){
        .job = *info,
        .rank = identity->rank,
        .world_size = identity->size,
        .local_rank = identity->local_rank,
        .local_world_size = identity->local_size,
        .node_rank = plan->node,
        .nodes = plan->nodes,
        .attempt = start->options->watch.first_attempt,
        .per_node = start->per_node,
        .hosted = start->launch->hosted,
        .placement = plan->placement,
        .interface = own->interface,
        .hidden_from_nccl = own->hidden_from_nccl && has_network,
        .hidden_from_gloo = own->hidden_from_gloo && has_network,
    };
    /* A site's choice in nccl.conf stands. */
    if (info->nccl_needs_interface && env_get(start_nccl_settings(start), "NCCL_SOCKET_IFNAME"))
        setup->info.job.nccl_needs_interface = false;
    return 0;
}

/* The keeper's store has no TLS, and a client that wants it would retry until its time-out. */
static int refuse_tls(const struct strlist *env, struct error *err)
{
    static const char *const names[] = {"CERT", "KEY", "CA", "PSK", "PSK_FILE", "REQUIRE"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char name[64];
        (void)format_into(name, sizeof(name), "TORCH_TCPSTORE_TLS_%s", names[i]);
        const char *value = env_get(env, name);
        if (value && value[0] && strcmp(value, "0") != 0)
            return fail(err, "%s asks for TLS, which rankup's store lacks; use --store=engine",
                        name);
    }
    return 0;
}

int rank_setup_engine(struct start *start, struct rank_setup *setup, struct error *err)
{
    const struct options *options = start->options;
    const char *resume = setup->info.job.resume;

    deadline_block(&start->deadline, "the file system to show the command and any checkpoint",
                   FILE_ADVICE);
    bool ready =
        engine_prepare(&setup->engine, &setup->info, options, &start->inherited->env, err) == 0 &&
        (!resume || resume_check(resume, options->resume_marker, err) == 0);
    deadline_unblock(&start->deadline);
    if (!ready)
        return -1;
    return options->store == STORE_RANKUP && !start->per_node ? refuse_tls(&setup->engine.env, err)
                                                              : 0;
}

bool rank_setup_nccl_is(const struct options *options, const char *word)
{
    return strcmp(options->nccl ? options->nccl : "auto", word) == 0;
}

void rank_setup_list_libnccl(const struct options *options, const struct engine *engine,
                             const struct python *python, struct strlist *libraries)
{
    bool is_auto = rank_setup_nccl_is(options, "auto");

    if (rank_setup_nccl_is(options, "on") || (is_auto && HAVE_NCCL))
        python_list_nccl(python, &engine->env, libraries);
    else if (!rank_setup_nccl_is(options, "off") && !is_auto)
        strlist_add(libraries, "%s", options->nccl);
}
