#include "engine/engine.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "engine/environment.h"
#include "engine/placeholders.h"
#include "proc/child.h"

int engine_prepare(struct engine *engine, const struct rank_info *info,
                   const struct options *options, const struct strlist *inherited,
                   struct error *err)
{
    struct error absent;

    engine_free(engine);
    if (environment_list_edits(info, options, inherited, &engine->edits, err) < 0)
        return -1;
    strlist_add_all(&engine->env, inherited->items);
    for (size_t i = 0; i < engine->edits.count; i++)
        env_edit(&engine->env, engine->edits.items[i]);
    /* --bind-only knows too little for placeholders, and promises to change nothing. */
    if (options->place.bind_only)
        strlist_add_all(&engine->argv, options->command);
    else if (placeholders_expand(info, options->command, WORD_ARGUMENT, &engine->argv, err) < 0)
        return -1;
    if (!options->command[0])
        return 0;
    const char *name = engine->argv.count ? engine->argv.items[0] : "";
    int found =
        command_find(name, &engine->env, &engine->command, options->explain ? &absent : err);
    return options->explain ? 0 : found;
}

int engine_exec(const struct engine *engine, const struct inherited *inherited, struct error *err)
{
    char *const no_variables[] = {NULL};

    if (inherited_restore(inherited) < 0)
        return fail(err, "cannot restore the inherited signals and files: %s", strerror(errno));
    execve(engine->command.path, engine->argv.items,
           engine->env.items ? engine->env.items : no_variables);
    return child_explain_exec(engine->command.path, errno, err);
}

void engine_free(struct engine *engine)
{
    strlist_free(&engine->edits);
    strlist_free(&engine->env);
    strlist_free(&engine->argv);
    command_free(&engine->command);
}
