#include "control/waits.h"

#include <stdlib.h>
#include <string.h>

#include "util/json.h"
#include "util/memory.h"
#include "util/text.h"

enum { PENDING_MAX = 256, OPEN_RECEIVES_MAX = 64 };

/* Grows the array when its count is a power of two. */
static void *make_room(void *items, int count, size_t size)
{
    return count & (count - 1)
               ? items
               : must_have(reallocarray(items, count ? 2 * (size_t)count : 1, size));
}

void ranks_add(struct ranks *ranks, int rank)
{
    ranks->items = make_room(ranks->items, ranks->count, sizeof(*ranks->items));
    ranks->items[ranks->count++] = rank;
}

struct ranks ranks_of_array(const json_t *array)
{
    struct ranks ranks = {0};

    for (size_t i = 0; i < json_array_size(array); i++)
        ranks_add(&ranks, (int)json_integer_value(json_array_get(array, i)));
    return ranks;
}

static int parse_operations(const json_t *array, struct operation *operations)
{
    struct error malformed;
    int count = 0;

    for (size_t i = 0; i < json_array_size(array) && i < PENDING_MAX; i++)
        count += schema_parse(operation_fields, json_array_get(array, i), &operations[count],
                              &malformed) == 0;
    return count;
}

static void view_rank(struct waits *waits, int rank, const struct liveness *answer)
{
    static const struct liveness none;
    struct rank_view *view = &waits->ranks[rank];
    const struct snapshot *snapshot = answer ? &answer->snapshot : &none.snapshot;
    size_t room = json_array_size(snapshot->pending) + json_array_size(snapshot->finished) + 1;

    *view = (struct rank_view){.answer = answer ? answer : &none,
                               .has_answered = answer,
                               .is_blocked = snapshot->waited > 0,
                               .has_left = waits->job->ranks[rank].blame == BLAME_NONE,
                               .pending = allocate(room, sizeof(*view->pending)),
                               .first_wait = -1,
                               .needed_by = -1};
    view->pending_count = parse_operations(snapshot->pending, view->pending);
    view->known_count = view->pending_count +
                        parse_operations(snapshot->finished, view->pending + view->pending_count);
    waits->blocked += view->is_blocked;
    waits->waited = later(waits->waited, snapshot->waited);
}

static struct wait *add_wait(struct waits *waits, struct operation operation)
{
    waits->items = make_room(waits->items, waits->count, sizeof(*waits->items));
    waits->items[waits->count] = (struct wait){.operation = operation};
    return &waits->items[waits->count++];
}

static void add_waiter(struct waits *waits, struct wait *wait, int rank, bool is_inside)
{
    struct rank_view *view = &waits->ranks[rank];

    if (is_inside)
        ranks_add(&wait->inside, rank);
    if (!view->is_blocked)
        return;
    ranks_add(&wait->blocked, rank);
    wait->waited = later(wait->waited, view->answer->snapshot.waited);
}

static const struct operation *find_collective(const struct rank_view *view, const char *group)
{
    for (int i = 0; i < view->pending_count; i++) {
        if (!view->pending[i].is_transfer && strcmp(view->pending[i].group, group) == 0)
            return &view->pending[i];
    }
    return NULL;
}

const struct operation *waits_operation_of(const struct waits *waits, const struct wait *wait,
                                           int rank)
{
    const struct rank_view *view = &waits->ranks[rank];

    for (const struct operation *own = view->pending;
         wait->operation.group && own < view->pending + view->known_count; own++) {
        if (!own->is_transfer && !wait->operation.is_transfer &&
            own->number == wait->operation.number && strcmp(own->group, wait->operation.group) == 0)
            return own;
    }
    return NULL;
}

static void place_member(struct waits *waits, struct wait *wait, int rank)
{
    struct rank_view *view = &waits->ranks[rank];
    const struct snapshot *snapshot = &view->answer->snapshot;
    const struct operation *own = find_collective(view, wait->operation.group);
    const json_t *entered = json_object_get(snapshot->entered, wait->operation.group);

    if (own && own->number == wait->operation.number) {
        add_waiter(waits, wait, rank, true);
    } else if (own || (entered && json_integer_value(entered) >= wait->operation.number)) {
        ranks_add(&wait->passed, rank);
        if (own)
            add_waiter(waits, wait, rank, false);
    } else {
        ranks_add(&wait->absent, rank);
        view->is_missed |= entered || snapshot->is_complete;
    }
}

static void for_each_member(struct waits *waits, struct wait *wait,
                            void (*visit)(struct waits *, struct wait *, int rank))
{
    char *at = (char *)wait->operation.members;

    for (long before = -1;;) {
        long first = strtol(at, &at, 10), last = strtol(at, &at, 10), step = strtol(at, &at, 10);
        if (first <= before || last < first || step < 1 || step > waits->job->size)
            return;
        for (long rank = first; rank <= last && rank < waits->job->size; rank += step)
            visit(waits, wait, (int)rank);
        before = last;
    }
}

/* One wait for each group, in its lowest collective: all later ones wait for that. */
static void add_collective(struct waits *waits, json_t *by_group, const struct operation *operation)
{
    /* The parts of a group that was split may have one name. */
    json_t *by_members = object_in(by_group, operation->group);
    const json_t *known = json_object_get(by_members, operation->members);

    if (!known) {
        (void)json_object_set_new(by_members, operation->members, json_integer(waits->count));
        (void)add_wait(waits, *operation);
    } else if (operation->number < waits->items[json_integer_value(known)].operation.number) {
        waits->items[json_integer_value(known)].operation = *operation;
    }
}

static bool is_matched(const struct rank_view *peer, int rank, const struct operation *transfer)
{
    for (const struct operation *own = peer->pending; own < peer->pending + peer->pending_count;
         own++) {
        if (own->is_transfer && (own->peer == rank || own->peer < 0) &&
            strcmp(own->group, transfer->group) == 0 && strcmp(own->name, transfer->name) != 0)
            return true;
    }
    return false;
}

static void place_sender(struct waits *waits, struct wait *wait, int rank)
{
    if (!waits->ranks[rank].is_blocked)
        ranks_add(&wait->absent, rank);
}

static void add_transfer(struct waits *waits, int rank, const struct operation *transfer)
{
    int peer = transfer->peer;

    if (!waits->ranks[rank].is_blocked || peer >= waits->job->size)
        return;
    struct wait *wait = add_wait(waits, *transfer);
    add_waiter(waits, wait, rank, true);
    if (peer < 0 && waits->count <= OPEN_RECEIVES_MAX)
        for_each_member(waits, wait, place_sender);
    if (peer < 0 || is_matched(&waits->ranks[peer], rank, transfer))
        return;
    ranks_add(&wait->absent, peer);
    /* Of several transfers, some may be through, and only not waited for yet. */
    waits->ranks[peer].is_missed |=
        waits->ranks[peer].answer->snapshot.entered && waits->ranks[rank].pending_count == 1;
}

/* A GPU runs a rank's operations in turn, so one that has begun a collective may yet hold it up. */
static void find_held_members(struct waits *waits, struct wait *wait)
{
    int kept = 0;

    if (wait->absent.count || starts_with(wait->operation.group, "gloo:"))
        return;
    for (int i = 0; i < wait->blocked.count; i++) {
        int rank = wait->blocked.items[i];
        const struct rank_view *view = &waits->ranks[rank];
        if (view->pending == find_collective(view, wait->operation.group))
            wait->blocked.items[kept++] = rank;
        else
            ranks_add(&wait->absent, rank);
    }
    wait->blocked.count = kept;
}

static void add_recorded_waits(struct waits *waits)
{
    json_t *by_group = json_object();

    for (int rank = 0; rank < waits->job->size; rank++) {
        const struct rank_view *view = &waits->ranks[rank];
        for (int i = 0; i < view->pending_count; i++) {
            if (view->pending[i].is_transfer)
                add_transfer(waits, rank, &view->pending[i]);
            else
                add_collective(waits, by_group, &view->pending[i]);
        }
    }
    for (struct wait *wait = waits->items; wait && wait < waits->items + waits->count; wait++) {
        if (!wait->operation.is_transfer) {
            for_each_member(waits, wait, place_member);
            find_held_members(waits, wait);
        }
    }
    json_decref(by_group);
}

static const char *call_of(const struct rank_view *view)
{
    const char *setup = view->answer->snapshot.setup;

    return !view->is_blocked     ? NULL
           : setup && *setup     ? setup
           : view->pending_count ? view->pending[0].name
                                 : "a collective";
}

/* Where the records do not tell who is needed, all ranks are. */
static void add_unrecorded_wait(struct waits *waits)
{
    struct wait *wait = NULL;

    for (int rank = 0; rank < waits->job->size && !wait; rank++) {
        if (call_of(&waits->ranks[rank]))
            wait = add_wait(
                waits,
                (struct operation){.name = call_of(&waits->ranks[rank]), .label = "", .shape = ""});
    }
    for (int rank = 0; wait && rank < waits->job->size; rank++) {
        const char *call = call_of(&waits->ranks[rank]);
        if (call && strcmp(call, wait->operation.name) == 0)
            add_waiter(waits, wait, rank, true);
        else
            ranks_add(&wait->absent, rank);
    }
}

static void free_wait(struct wait *wait)
{
    free(wait->inside.items);
    free(wait->blocked.items);
    free(wait->absent.items);
    free(wait->passed.items);
}

static void drop_harmless(struct waits *waits)
{
    int kept = 0;

    for (int i = 0; i < waits->count; i++) {
        if (waits->items[i].blocked.count && waits->items[i].inside.count)
            waits->items[kept++] = waits->items[i];
        else
            free_wait(&waits->items[i]);
    }
    waits->count = kept;
}

static void link_ranks(struct waits *waits)
{
    for (int index = 0; index < waits->count; index++) {
        const struct wait *wait = &waits->items[index];
        for (int i = 0; i < wait->blocked.count; i++) {
            struct rank_view *view = &waits->ranks[wait->blocked.items[i]];
            /* Its oldest operation counts. */
            if (view->first_wait < 0 ||
                waits_operation_of(waits, wait, wait->blocked.items[i]) == view->pending)
                view->first_wait = index;
        }
        for (int i = 0; i < wait->absent.count; i++) {
            struct rank_view *view = &waits->ranks[wait->absent.items[i]];
            int *needed_by = &view->needed_by;
            bool is_another = *needed_by >= 0 &&
                              waits->items[*needed_by].blocked.items[0] != wait->blocked.items[0];
            view->waiters = (int)later(later(view->waiters, wait->blocked.count), 1 + is_another);
            if (*needed_by < 0 || wait->waited > waits->items[*needed_by].waited)
                *needed_by = index;
        }
    }
}

void waits_find(const struct job_state *job, const struct liveness *const *answers,
                struct waits *waits)
{
    bool is_renumbered = false;

    *waits = (struct waits){job, .ranks = allocate((size_t)job->size, sizeof(*waits->ranks))};
    for (int rank = 0; rank < job->size; rank++) {
        view_rank(waits, rank, answers[rank]);
        is_renumbered |= waits->ranks[rank].answer->snapshot.is_renumbered;
    }
    if (!is_renumbered)
        add_recorded_waits(waits);
    drop_harmless(waits);
    if (!waits->count)
        add_unrecorded_wait(waits);
    link_ranks(waits);
}

void waits_free(struct waits *waits)
{
    for (int i = 0; i < waits->count; i++)
        free_wait(&waits->items[i]);
    for (int rank = 0; rank < waits->job->size; rank++)
        free(waits->ranks[rank].pending);
    free(waits->items);
    free(waits->ranks);
}
