#include "control/diagnosis.h"

#include <stdlib.h>
#include <string.h>

#include "util/json.h"
#include "util/memory.h"

static void file_under(json_t *classes, const char *key, int rank)
{
    if (!json_object_get(classes, key))
        (void)json_object_set_new_nocheck(classes, key, json_array());
    (void)json_array_append_new(json_object_get(classes, key), json_integer(rank));
}

static int first_of(const json_t *ranks)
{
    return (int)json_integer_value(json_array_get(ranks, 0));
}

json_t *diagnosis_fold_stacks(const struct diagnosis *diagnosis)
{
    json_t *stacks = json_object();

    for (int rank = 0; rank < diagnosis->waits.job->size; rank++) {
        const char *stack = diagnosis->waits.ranks[rank].answer->stack;
        if (stack && *stack)
            file_under(stacks, stack, rank);
    }
    return stacks;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Of ranks that should all do the same, the fewest that agree are the likeliest to be wrong. */
static void blame_minority(json_t *classes, struct diagnosis *diagnosis)
{
    const json_t *fewest = NULL, *most = NULL, *ranks;
    const char *key;
    int as_few = 0;

    json_object_foreach(classes, key, ranks)
    {
        fewest = !fewest || json_array_size(ranks) < json_array_size(fewest) ? ranks : fewest;
        most = json_array_size(ranks) >= json_array_size(most) ? ranks : most;
    }
    json_object_foreach(classes, key, ranks)
    {
        as_few += json_array_size(ranks) == json_array_size(fewest);
    }
    diagnosis->suspects = ranks_of_array(fewest);
    qsort(diagnosis->suspects.items, (size_t)diagnosis->suspects.count, sizeof(int), ascending);
    diagnosis->culprit = first_of(fewest);
    diagnosis->counterpart = first_of(most);
    diagnosis->certainty = as_few == 1 ? CERTAINTY_LIKELY : CERTAINTY_GUESS;
}

static bool find_mismatch(struct diagnosis *diagnosis, const struct wait *wait)
{
    json_t *names = json_object(), *shapes = json_object();

    for (int i = 0; i < wait->inside.count + wait->passed.count; i++) {
        int rank = i < wait->inside.count ? wait->inside.items[i]
                                          : wait->passed.items[i - wait->inside.count];
        const struct operation *own = waits_operation_of(&diagnosis->waits, wait, rank);
        if (own)
            file_under(names, own->name, rank);
        if (own && *own->shape)
            file_under(shapes, own->shape, rank);
    }
    bool by_name = json_object_size(names) > 1, differs = by_name || json_object_size(shapes) > 1;
    if (differs) {
        diagnosis->kind = by_name ? DIAGNOSIS_DIFFERENT_COLLECTIVES : DIAGNOSIS_DIFFERENT_SIZES;
        diagnosis->wait = wait;
        blame_minority(by_name ? names : shapes, diagnosis);
    }
    json_decref(names);
    json_decref(shapes);
    return differs;
}

/* How plainly a rank that is waited for is at fault, the plainest first. */
enum standing {
    IS_STUCK, /* stopped, in disk sleep, or out of reach */
    HAS_NOT_COME,
    HOLDS_GIL,
    IS_UNKNOWN,  /* it has no counters to show */
    WAITS_ASIDE, /* for ranks that the records do not name */
    IS_INNOCENT,
};

static bool have_one_stack(const struct rank_view *a, const struct rank_view *b)
{
    return a->answer->stack && b->answer->stack && strcmp(a->answer->stack, b->answer->stack) == 0;
}

static enum standing standing_of(const struct waits *waits, int rank)
{
    const struct rank_view *view = &waits->ranks[rank];
    const struct rank_record *record = &waits->job->ranks[rank];

    if (view->needed_by < 0 ||
        (view->first_wait >= 0 && waits->items[view->first_wait].absent.count))
        return IS_INNOCENT;
    if (view->is_blocked)
        return view->first_wait < 0 || waits->items[view->first_wait].operation.peer < 0
                   ? WAITS_ASIDE
                   : IS_INNOCENT;
    if (view->has_left)
        return HAS_NOT_COME;
    if (record->waited || view->answer->waited)
        return WAITS_ASIDE;
    if (view->answer->condition || (!view->has_answered && record->stage <= RANK_RUNNING))
        return IS_STUCK;
    if (view->is_missed)
        return HAS_NOT_COME;
    bool holds_gil = view->answer->snapshot.probe == PROBE_SILENT && view->answer->stack;
    /* It may be in the collective, and hold the GIL there. */
    return have_one_stack(view, &waits->ranks[waits->items[view->needed_by].blocked.items[0]])
               ? WAITS_ASIDE
           : holds_gil ? HOLDS_GIL
                       : IS_UNKNOWN;
}

/* Whether the suspects have all left, or are all at one place. */
static bool are_together(const struct diagnosis *diagnosis)
{
    const struct rank_view *ranks = diagnosis->waits.ranks, *first = &ranks[diagnosis->culprit];

    for (int i = 0; i < diagnosis->suspects.count; i++) {
        const struct rank_view *view = &ranks[diagnosis->suspects.items[i]];
        if (view->answer->condition ||
            !(view->has_left ? first->has_left : have_one_stack(view, first)))
            return false;
    }
    return true;
}

static enum certainty rate_absence(const struct diagnosis *diagnosis)
{
    const struct waits *waits = &diagnosis->waits;
    const struct rank_view *view = &waits->ranks[diagnosis->culprit];
    bool is_stopped = view->answer->condition && strcmp(view->answer->condition, "is stopped") == 0;

    /* If only one rank waits for it, that one may as well be wrong to. */
    if (waits->blocked == waits->job->size - 1 &&
        (is_stopped || (view->waiters > 1 && (view->is_missed || view->has_left))))
        return CERTAINTY_CERTAIN;
    return diagnosis->suspects.count == 1 || view->answer->condition || are_together(diagnosis)
               ? CERTAINTY_LIKELY
               : CERTAINTY_GUESS;
}

/* Of the ranks that are waited for, takes those whose standing is from best to worst. */
static bool find_absent(struct diagnosis *diagnosis, enum standing best, enum standing worst)
{
    const struct waits *waits = &diagnosis->waits;
    enum standing found = IS_INNOCENT;

    for (int rank = 0; rank < waits->job->size; rank++) {
        enum standing standing = standing_of(waits, rank);
        if (standing < best || standing > worst)
            continue;
        ranks_add(&diagnosis->suspects, rank);
        if (standing < found) {
            found = standing;
            diagnosis->culprit = rank;
        }
    }
    if (found == IS_INNOCENT)
        return false;
    diagnosis->wait = &waits->items[waits->ranks[diagnosis->culprit].needed_by];
    diagnosis->certainty = rate_absence(diagnosis);
    diagnosis->kind = waits->ranks[diagnosis->culprit].has_left ? DIAGNOSIS_LEFT
                      : diagnosis->wait->operation.is_transfer  ? DIAGNOSIS_UNMATCHED
                                                                : DIAGNOSIS_ABSENT;
    if (waits->blocked == 1 && !diagnosis->wait->operation.is_transfer &&
        diagnosis->suspects.count > 1 && are_together(diagnosis) &&
        strcmp(diagnosis->wait->operation.name, "init_process_group") != 0) {
        diagnosis->kind = DIAGNOSIS_ALONE;
        diagnosis->counterpart = diagnosis->culprit;
        diagnosis->culprit = diagnosis->suspects.items[0] = diagnosis->wait->blocked.items[0];
        diagnosis->suspects.count = 1;
    }
    return true;
}

static bool find_complete_wait(struct diagnosis *diagnosis)
{
    const struct waits *waits = &diagnosis->waits;

    for (int i = 0; i < waits->count; i++) {
        const struct wait *wait = &waits->items[i];
        if (!wait->absent.count && (!diagnosis->wait || wait->waited > diagnosis->wait->waited))
            diagnosis->wait = wait;
    }
    const struct operation *operation = diagnosis->wait ? &diagnosis->wait->operation : NULL;
    if (!operation)
        return false;
    if (operation->is_transfer && operation->peer < 0) {
        diagnosis->kind = DIAGNOSIS_UNMATCHED;
        diagnosis->culprit = diagnosis->wait->blocked.items[0];
        ranks_add(&diagnosis->suspects, diagnosis->culprit);
    } else {
        diagnosis->kind = DIAGNOSIS_ALL_INSIDE;
        diagnosis->certainty =
            operation->group && !diagnosis->wait->passed.count ? CERTAINTY_LIKELY : CERTAINTY_GUESS;
    }
    return true;
}

/* Call it when every rank that is waited for waits for another. */
static int awaited_by(const struct waits *waits, int rank)
{
    const struct ranks *absent = &waits->items[waits->ranks[rank].first_wait].absent;

    return absent->items[absent->items[0] == rank && absent->count > 1];
}

static int count_company(const struct waits *waits, int rank)
{
    return waits->items[waits->ranks[rank].first_wait].blocked.count;
}

/* The rank that has the least company in its wait is the likeliest to be at the wrong place. */
static void find_cycle(struct diagnosis *diagnosis)
{
    const struct waits *waits = &diagnosis->waits;
    int start = waits->items[0].blocked.items[0], as_few = 0;

    for (int steps = 0; steps < waits->blocked; steps++)
        start = awaited_by(waits, start);
    int culprit = start, rank = start;
    do {
        int company = count_company(waits, rank), least = count_company(waits, culprit);
        as_few = company < least ? 1 : as_few + (company == least);
        culprit = company < least || (company == least && rank < culprit) ? rank : culprit;
    } while ((rank = awaited_by(waits, rank)) != start);
    rank = diagnosis->culprit = culprit;
    do
        ranks_add(&diagnosis->cycle, rank);
    while ((rank = awaited_by(waits, rank)) != culprit);
    diagnosis->wait = &waits->items[waits->ranks[culprit].first_wait];
    diagnosis->kind =
        diagnosis->wait->operation.is_transfer ? DIAGNOSIS_UNMATCHED : DIAGNOSIS_CYCLE;
    diagnosis->certainty = as_few == 1 ? CERTAINTY_LIKELY : CERTAINTY_GUESS;
    ranks_add(&diagnosis->suspects, culprit);
}

static void find_odd_stack(struct diagnosis *diagnosis)
{
    json_t *stacks = diagnosis_fold_stacks(diagnosis), *ranks;
    const char *stack;
    int odd = -1, alone = 0;

    json_object_foreach(stacks, stack, ranks)
    {
        if (json_array_size(ranks) == 1 && ++alone)
            odd = first_of(ranks);
    }
    if (alone == 1 && json_object_size(stacks) > 1) {
        diagnosis->kind = DIAGNOSIS_ODD_STACK;
        diagnosis->culprit = odd;
        ranks_add(&diagnosis->suspects, odd);
    }
    json_decref(stacks);
}

void diagnosis_make(const struct job_state *job, const struct liveness *const *answers,
                    struct diagnosis *diagnosis)
{
    const struct waits *waits = &diagnosis->waits;

    *diagnosis = (struct diagnosis){.culprit = -1, .counterpart = -1};
    waits_find(job, answers, &diagnosis->waits);
    for (int i = 0; i < waits->count; i++) {
        if (find_mismatch(diagnosis, &waits->items[i]))
            return;
    }
    if (!waits->count)
        find_odd_stack(diagnosis);
    else if (!find_absent(diagnosis, IS_STUCK, IS_UNKNOWN) && !find_complete_wait(diagnosis) &&
             !find_absent(diagnosis, WAITS_ASIDE, WAITS_ASIDE))
        find_cycle(diagnosis);
}

void diagnosis_of_job(const struct job_state *job, struct diagnosis *diagnosis)
{
    const struct liveness **answers = allocate((size_t)job->size, sizeof(struct liveness *));

    for (int rank = 0; rank < job->size; rank++)
        answers[rank] = job_last_seen(&job->ranks[rank], job->ranks[rank].answer);
    diagnosis_make(job, answers, diagnosis);
    free(answers);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    waits_free(&diagnosis->waits);
    free(diagnosis->suspects.items);
    free(diagnosis->cycle.items);
}
