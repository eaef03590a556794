#include "status/screen.h"

#include <stdlib.h>
#include <string.h>

#include "control/diagnosis_text.h"
#include "util/json.h"
#include "util/memory.h"

enum { ROWS_MAX = 8 };

enum rank_state { IS_RUNNING, IS_WAITING, IS_SILENT, HAS_ENDED, IS_LOST, RANK_STATES };

/* A node, or several that are alike. */
struct row {
    const char *host;
    int nodes;
    struct ranks ranks;
    int in_state[RANK_STATES]; /* of one node */
    bool has_progress;
    int64_t fewest, most; /* collectives */
    double idle;
};

static const char *text_in(const json_t *object, const char *key)
{
    return string_in(object, key) ? string_in(object, key) : "?";
}

static double real_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static enum rank_state state_of(const json_t *rank)
{
    if (strcmp(text_in(rank, "status"), "lost") == 0)
        return IS_LOST;
    if (string_in(rank, "ended"))
        return HAS_ENDED;
    if (!flag_in(rank, "answers"))
        return IS_SILENT;
    return real_in(json_object_get(rank, "progress"), "waiting_seconds") > 0 ? IS_WAITING
                                                                             : IS_RUNNING;
}

static void add_progress(struct row *row, int64_t fewest, int64_t most, double idle)
{
    row->fewest = row->has_progress ? earlier(row->fewest, fewest) : fewest;
    row->most = later(row->most, most);
    row->idle = row->has_progress && row->idle < idle ? row->idle : idle;
    row->has_progress = true;
}

/* Gives their number. rows has room for one for each rank. */
static int list_nodes(const json_t *ranks, struct row *rows)
{
    size_t size = json_array_size(ranks), count = 0;

    for (size_t i = 0; i < size; i++) {
        const json_t *rank = json_array_get(ranks, i),
                     *progress = json_object_get(rank, "progress");
        size_t node = (size_t)number_in(rank, "node_rank") % size;
        count = node < count ? count : node + 1;
        rows[node].host = text_in(rank, "host");
        rows[node].nodes = 1;
        rows[node].in_state[state_of(rank)]++;
        ranks_add(&rows[node].ranks, (int)i);
        if (json_is_object(progress))
            add_progress(&rows[node], number_in(progress, "collectives"),
                         number_in(progress, "collectives"), real_in(progress, "idle_seconds"));
    }
    return (int)count;
}

static int rarest_first(const void *a, const void *b)
{
    return ((const struct row *)a)->nodes - ((const struct row *)b)->nodes;
}

static int fold_nodes(struct row *rows, int count)
{
    int kept = 0;

    for (struct row *row = rows; row < rows + count; row++) {
        struct row *alike = rows;
        while (alike < rows + kept &&
               memcmp(alike->in_state, row->in_state, sizeof(row->in_state)) != 0)
            alike++;
        if (alike == rows + kept) {
            rows[kept++] = *row;
            continue;
        }
        alike->nodes++;
        if (row->has_progress)
            add_progress(alike, row->fewest, row->most, row->idle);
        free(row->ranks.items);
    }
    qsort(rows, (size_t)kept, sizeof(*rows), rarest_first);
    return kept;
}

static void add_row(const struct row *row, struct text *text)
{
    static const char *const words[RANK_STATES] = {"running", "waiting", "not answering", "ended",
                                                   "lost"};

    text_add(text, "  %s", row->host ? row->host : "?");
    if (row->nodes > 1) {
        text_add(text, " and %d more, each", row->nodes - 1);
    } else {
        text_add(text, ", ");
        ranks_describe(&row->ranks, text);
    }
    for (int state = 0, shown = 0; state < RANK_STATES; state++) {
        if (row->in_state[state])
            text_add(text, "%s %d %s", shown++ ? "," : ":", row->in_state[state], words[state]);
    }
    if (row->has_progress) {
        text_add(text, "; ");
        text_add_count(text, row->fewest);
        text_add(text, "%s", row->most > row->fewest ? " to " : "");
        if (row->most > row->fewest)
            text_add_count(text, row->most);
        text_add(text, " collective%s done", plural(row->most));
        if (row->idle >= 1)
            text_add(text, ", and none for %.0fs", row->idle);
    }
    text_add(text, "\n");
}

static void add_nodes(const json_t *report, struct text *text)
{
    const json_t *ranks = json_object_get(report, "ranks");
    struct row *rows = allocate(json_array_size(ranks) + 1, sizeof(*rows));
    int count = list_nodes(ranks, rows), left_out = 0;

    text_add(text, ": %zu rank%s on %d node%s\n", json_array_size(ranks),
             plural((long)json_array_size(ranks)), count, plural(count));
    count = count > ROWS_MAX ? fold_nodes(rows, count) : count;
    for (int i = 0; i < count; i++) {
        if (i < ROWS_MAX)
            add_row(&rows[i], text);
        else
            left_out += rows[i].nodes;
        free(rows[i].ranks.items);
    }
    if (left_out)
        text_add(text, "  and %d more nodes\n", left_out);
    free(rows);
}

/* Without the stacks of the ranks that only wait. */
static void add_diagnosis(const json_t *diagnosis, struct text *text)
{
    struct strlist lines = {0};
    bool is_stack = false;

    strlist_add_split(&lines, text_in(diagnosis, "message"), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        is_stack = starts_with(lines.items[i], OTHER_STACK_OPENING) ||
                   (is_stack && lines.items[i][0] == ' ');
        if (!is_stack)
            text_add(text, "%s\n", lines.items[i]);
    }
    strlist_free(&lines);
}

static void add_stacks(const json_t *stacks, struct text *text)
{
    for (size_t i = 0; i < json_array_size(stacks); i++) {
        const json_t *stack = json_array_get(stacks, i), *frames = json_object_get(stack, "frames");
        struct ranks ranks = ranks_of_array(json_object_get(stack, "ranks"));
        text_add(text, OTHER_STACK_OPENING);
        ranks_describe(&ranks, text);
        text_add(text, ":\n");
        for (size_t at = 0; json_is_string(json_array_get(frames, at)); at++)
            text_add(text, "  | %s\n", json_string_value(json_array_get(frames, at)));
        if (string_in(stack, "inside"))
            text_add(text, "  | (inside %s)\n", string_in(stack, "inside"));
        free(ranks.items);
    }
    if (!json_array_size(stacks))
        text_add(text, "No rank has a probe that gives its stack.\n");
}

static bool has_progress(const json_t *ranks)
{
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        if (json_is_object(json_object_get(json_array_get(ranks, i), "progress")))
            return true;
    }
    return false;
}

void screen_describe(const json_t *report, bool with_stacks, struct text *text)
{
    const json_t *attempts = json_object_get(report, "attempts"),
                 *ranks = json_object_get(report, "ranks");
    const json_t *attempt = json_array_get(attempts, json_array_size(attempts) - 1);
    const json_t *diagnosis = json_object_get(report, "diagnosis"),
                 *slowest = json_object_get(report, "slowest");
    const json_t *failure = json_object_get(attempt, "first_failure");

    text_add(text, "job %s.%s", text_in(report, "job"), text_in(report, "step"));
    if (string_in(report, "array_job"))
        text_add(text, " (%s_%s)", text_in(report, "array_job"), text_in(report, "array_task"));
    text_add(text, ", attempt %d, %s, started %.19sZ", int_in(attempt, "attempt"),
             text_in(attempt, "status"), text_in(attempt, "started"));
    add_nodes(report, text);
    if (json_is_object(failure))
        text_add(text, "It is being ended: %s.\n", text_in(failure, "message"));
    if (json_array_size(json_object_get(diagnosis, "waits")))
        add_diagnosis(diagnosis, text);
    else if (has_progress(ranks))
        text_add(text, "No rank has waited for another for as long as a second.\n");
    else
        text_add(text, "No probe has seen a collective of PyTorch's.\n");
    if (json_is_object(slowest))
        text_add(
            text,
            "Rank %d on %s is waited for most often: it is in a collective %.0f%% of the time, "
            "and the others %.0f%%.\n",
            int_in(slowest, "rank"),
            text_in(json_array_get(ranks, (size_t)number_in(slowest, "rank")), "host"),
            100 * real_in(slowest, "waiting_share"),
            100 * real_in(slowest, "others_waiting_share"));
    else if (has_progress(ranks))
        text_add(text, "No rank is clearly waited for more often than the others.\n");
    if (with_stacks)
        add_stacks(json_object_get(diagnosis, "stacks"), text);
}
