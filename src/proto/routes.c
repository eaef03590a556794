#include "proto/routes.h"

#include <string.h>

#include "util/json.h"
#include "util/text.h"

json_t *routes_pack(const struct routes *routes)
{
    json_t *array = json_array();

    for (const struct address *route = routes->items; route < routes->items + routes->count;
         route++)
        (void)json_array_append_new(array, json_pack("[sob]", route->number,
                                                     string_of_any_bytes(route->interface),
                                                     route->hidden_from_nccl));
    return array;
}

bool routes_parse(json_t *array, struct routes *routes)
{
    if (json_array_size(array) > ROUTES_MAX)
        return false;
    routes->count = (int)json_array_size(array);
    for (int i = 0; i < routes->count; i++) {
        struct address *route = &routes->items[i];
        const char *number, *interface;
        int hidden;
        if (json_unpack(json_array_get(array, (size_t)i), "[ssb]", &number, &interface, &hidden) <
            0)
            return false;
        *route = (struct address){.hidden_from_nccl = hidden};
        (void)format_into(route->number, sizeof(route->number), "%s", number);
        (void)format_into(route->interface, sizeof(route->interface), "%s", interface);
    }
    return true;
}

int routes_find(const struct routes *routes, const char *number)
{
    for (int i = 0; i < routes->count; i++) {
        if (strcmp(routes->items[i].number, number) == 0)
            return i;
    }
    return -1;
}
