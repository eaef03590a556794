#include "check/evaluate.h"

#include <stdlib.h>
#include <string.h>

#include "lib/collective.h"
#include "util/memory.h"

struct member {
    const char *host;
    const char *model;
    const char *unbound;
    int world_size;
    int nodes;
    int node;
    int local_rank;
    int local_size;
    int gpus;
};

struct figure {
    size_t rank;
    const char *what;
    const char *kind;
    double speed;
};

/* Notes by rank, for collective_list_notes. */
static json_t *notes_for(size_t ranks)
{
    json_t *notes = json_array();

    for (size_t rank = 0; rank < ranks; rank++)
        (void)json_array_append_new(notes, json_null());
    return notes;
}

/* A rank keeps its first note. Takes the reference to text, which may be NULL. */
static void note(json_t *notes, size_t rank, json_t *text)
{
    if (text && json_is_null(json_array_get(notes, rank)))
        (void)json_array_set(notes, rank, text);
    json_decref(text);
}

/* Frees the notes. */
static void list_notes(const json_t *hosts, json_t *notes, struct text *lines)
{
    (void)collective_list_notes(hosts, notes, lines);
    json_decref(notes);
}

static int read_members(const json_t *hosts, const json_t *reports, struct member *members,
                        size_t count, struct error *err)
{
    for (size_t rank = 0; rank < count; rank++) {
        struct member *member = &members[rank];
        const char *host = json_string_value(json_array_get(hosts, rank));
        *member = (struct member){.host = host ? host : "?", .model = ""};
        if (message_unpack(json_array_get(reports, rank), err, "{sss?ssisisisisisi}", "model",
                           &member->model, "unbound", &member->unbound, "world_size",
                           &member->world_size, "nodes", &member->nodes, "node", &member->node,
                           "local_rank", &member->local_rank, "local_size", &member->local_size,
                           "gpus", &member->gpus) < 0)
            return -1;
    }
    return 0;
}

#define LEAVE_THEM "; leave these variables to rankup"

static json_t *fault_among_neighbours(const struct member *members, size_t count, size_t rank)
{
    const struct member *own = &members[rank];
    int neighbours = 0;

    for (size_t at = 0; at < count; at++) {
        const struct member *other = &members[at];
        if (other->node != own->node)
            continue;
        neighbours++;
        if (at < rank && strcmp(other->host, own->host) != 0)
            return json_sprintf("GROUP_RANK is %d, as on %s" LEAVE_THEM, own->node, other->host);
        if (at < rank && other->local_rank == own->local_rank)
            return json_sprintf("LOCAL_RANK is %d, as for rank %zu" LEAVE_THEM, own->local_rank,
                                at);
    }
    if (neighbours != own->local_size || own->local_rank >= neighbours)
        return json_sprintf("LOCAL_RANK is %d of %d, but the node has %d" LEAVE_THEM,
                            own->local_rank, own->local_size, neighbours);
    return NULL;
}

/* NULL if the rank has none. */
static json_t *find_fault(const struct member *members, size_t count, int most_gpus, size_t rank)
{
    const struct member *own = &members[rank];

    if (own->world_size != members[0].world_size || own->nodes != members[0].nodes)
        return json_sprintf("WORLD_SIZE and GROUP_WORLD_SIZE are %d and %d, but %d and %d for "
                            "rank 0" LEAVE_THEM,
                            own->world_size, own->nodes, members[0].world_size, members[0].nodes);
    if (own->gpus == 0 && most_gpus > 0)
        return json_string("no GPU, unlike other ranks; check nvidia-smi there, and the "
                           "job's --gpus-per-node");
    return fault_among_neighbours(members, count, rank);
}

static int refuse_faults(const json_t *hosts, const struct member *members, size_t count,
                         int most_gpus, struct error *err)
{
    json_t *faults = notes_for(count);
    struct text lines = {0};

    for (size_t rank = 0; rank < count; rank++)
        note(faults, rank, find_fault(members, count, most_gpus, rank));
    list_notes(hosts, faults, &lines);
    int result = lines.length ? fail(err, "%s", lines.data) : 0;
    text_free(&lines);
    return result;
}

static void warn(const json_t *hosts, const struct member *members, size_t count, int most_gpus,
                 struct text *warnings)
{
    json_t *unbound = notes_for(count), *short_of_gpus = notes_for(count);

    for (size_t rank = 0; rank < count; rank++) {
        const struct member *own = &members[rank];
        note(unbound, rank, json_string(own->unbound));
        if (own->gpus < most_gpus)
            note(short_of_gpus, rank,
                 json_sprintf("%d GPU%s, where other ranks have %d; check nvidia-smi there",
                              own->gpus, plural(own->gpus), most_gpus));
    }
    list_notes(hosts, unbound, warnings);
    list_notes(hosts, short_of_gpus, warnings);
}

int evaluate_identities(const json_t *hosts, const json_t *reports, struct shape *shape,
                        struct text *warnings, struct error *err)
{
    size_t count = json_array_size(reports);
    struct member *members = allocate(count, sizeof(*members));
    int most_gpus = 0, result = -1;

    if (read_members(hosts, reports, members, count, err) < 0)
        goto out;
    *shape = (struct shape){.alike = true};
    for (size_t rank = 0; rank < count; rank++) {
        const struct member *own = &members[rank];
        if (own->gpus > most_gpus)
            most_gpus = own->gpus;
        if (own->local_size > shape->most_local_ranks)
            shape->most_local_ranks = own->local_size;
        shape->alike &=
            own->local_size == members[0].local_size && strcmp(own->model, members[0].model) == 0;
    }
    shape->has_gpus = most_gpus > 0;
    if ((result = refuse_faults(hosts, members, count, most_gpus, err)) == 0)
        warn(hosts, members, count, most_gpus, warnings);
out:
    free(members);
    return result;
}

static int by_kind_and_speed(const void *a, const void *b)
{
    const struct figure *one = a, *other = b;
    int order = strcmp(one->kind, other->kind);

    return order ? order : (one->speed > other->speed) - (one->speed < other->speed);
}

static struct figure *read_figures(const json_t *reports, size_t *count, struct error *err)
{
    struct text bytes = {0};

    *count = 0;
    for (size_t rank = 0; rank < json_array_size(reports); rank++) {
        const json_t *report = json_array_get(reports, rank);
        for (size_t i = 0; i < json_array_size(report); i++, ++*count) {
            struct figure figure = {.rank = rank};
            if (message_unpack(json_array_get(report, i), err, "{sssssF}", "what", &figure.what,
                               "kind", &figure.kind, "speed", &figure.speed) < 0) {
                text_free(&bytes);
                return NULL;
            }
            text_add_bytes(&bytes, (const char *)&figure, sizeof(figure));
        }
    }
    return (void *)text_take(&bytes);
}

int evaluate_speeds(const json_t *hosts, const json_t *reports, const char *advice,
                    struct text *warnings, struct error *err)
{
    size_t count;
    struct figure *figures = read_figures(reports, &count, err);

    if (!figures)
        return -1;
    json_t *slow = notes_for(json_array_size(reports));
    qsort(figures, count, sizeof(*figures), by_kind_and_speed);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(figures[end].kind, figures[first].kind) == 0)
            end++;
        /* Of two in the middle, the faster: one of a pair can be slow too. */
        double median = figures[first + (end - first) / 2].speed;
        for (size_t i = first; i < end && 100 * figures[i].speed < SLOW_PERCENT * median; i++)
            note(slow, figures[i].rank,
                 json_sprintf("%s at %.3g GB/s, where its peers reach %.3g; %s", figures[i].what,
                              figures[i].speed, median, advice));
    }
    free(figures);
    list_notes(hosts, slow, warnings);
    return 0;
}

bool evaluate_probes_distance(int distance)
{
    return distance <= 16 || (distance & (distance - 1)) == 0;
}

/* Pair n is of node n and the next one. An odd ring's last pair needs a pass of its own. */
static int pass_of_pair(int pair, int nodes)
{
    return nodes % 2 && pair == nodes - 1 ? 2 : pair % 2;
}

int evaluate_pair_of(int node, int nodes, int pass)
{
    int previous = (node + nodes - 1) % nodes;

    if (pass_of_pair(node, nodes) == pass)
        return node;
    return pass_of_pair(previous, nodes) == pass ? previous : -1;
}
