#include "proto/routes.h"

#include <string.h>

#include "net/channel.h"
#include "util/json.h"
#include "util/text.h"

json_t *routes_pack(const struct routes *routes)
{
    json_t *array = json_array();

    for (int i = 0; array && i < routes->count; i++) {
        const struct address *route = &routes->items[i];
        if (json_array_append_new(array, json_pack("[sob]", route->number,
                                                   string_of_any_bytes(route->interface),
                                                   route->hidden_from_nccl)) < 0) {
            json_decref(array);
            array = NULL;
        }
    }
    return array;
}

int routes_unpack(const json_t *array, struct routes *routes, struct error *err)
{
    for (routes->count = 0; routes->count < ROUTES_MAX; routes->count++) {
        const json_t *entry = json_array_get(array, (size_t)routes->count);
        struct address *route = &routes->items[routes->count];
        const char *number, *interface;
        if (!entry && routes->count)
            break;
        if (message_unpack(entry, err, "[ss]", &number, &interface) < 0)
            return -1;
        *route = (struct address){.hidden_from_nccl = json_is_true(json_array_get(entry, 2))};
        (void)format_into(route->number, sizeof(route->number), "%s", number);
        (void)format_into(route->interface, sizeof(route->interface), "%s", interface);
    }
    return 0;
}

int routes_find(const struct routes *routes, const char *number)
{
    for (int i = 0; i < routes->count; i++) {
        if (strcmp(routes->items[i].number, number) == 0)
            return i;
    }
    return -1;
}
