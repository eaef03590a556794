#include "engine/proxy.h"

#include <string.h>
#include <strings.h>

#include "util/text.h"

static bool has_proxy(const struct strlist *env)
{
    static const char *const names[] = {"http_proxy=", "https_proxy=", "all_proxy=", "grpc_proxy="};

    for (size_t i = 0; i < env->count; i++) {
        for (size_t k = 0; k < COUNT_OF(names); k++) {
            size_t length = strlen(names[k]);
            if (strncasecmp(env->items[i], names[k], length) == 0 && env->items[i][length])
                return true;
        }
    }
    return false;
}

static bool has_entry(const char *list, const char *host)
{
    for (; *list; list += strspn(list, ", ")) {
        size_t length = strcspn(list, ",");
        if (length == strlen(host) && starts_with(list, host))
            return true;
        list += length;
    }
    return false;
}

static void extend(const char *name, const char *list, const struct strlist *hosts,
                   struct strlist *edits)
{
    struct text value = {0};

    text_add(&value, "%s", list ? list : "");
    for (size_t i = 0; i < hosts->count; i++) {
        if (!has_entry(text_view(&value), hosts->items[i]))
            text_add(&value, "%s%s", value.length && !ends_with(value.data, ",") ? "," : "",
                     hosts->items[i]);
    }
    strlist_add(edits, "%s=%s", name, text_view(&value));
    text_free(&value);
}

void proxy_exempt(const struct strlist *env, const struct strlist *hosts,
                  const struct strlist *users_edits, struct strlist *edits)
{
    static const char *const names[] = {"no_proxy", "NO_PROXY"};
    const char *of_grpc = env_get(env, "no_grpc_proxy");
    bool grpc_is_served = false;

    if (!has_proxy(env))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        /* A program that finds one spelling does not read the other, so a new one starts as it. */
        const char *list = env_get(env, names[i]);
        if (!list)
            list = env_get(env, names[1 - i]);
        /* A * means all hosts only if it stands alone. */
        if (env_last_edit(users_edits, names[i]) || (list && strcmp(list, "*") == 0))
            continue;
        extend(names[i], list, hosts, edits);
        grpc_is_served |= i == 0 && !of_grpc;
    }
    /* gRPC reads this, or else no_proxy. It knows neither capitals nor a *. */
    if (!grpc_is_served && !env_last_edit(users_edits, "no_grpc_proxy"))
        extend("no_grpc_proxy", of_grpc ? of_grpc : env_get(env, "no_proxy"), hosts, edits);
}
