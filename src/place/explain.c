#include "place/explain.h"

#include <stdlib.h>
#include <string.h>

#include "place/svg.h"
#include "util/json.h"
#include "util/memory.h"

enum { EXPLAIN_VERSION = 1, HOSTS_NAMED_MAX = 8 };
enum column {
    COLUMN_RANK,
    COLUMN_CORES,
    COLUMN_CPUS,
    COLUMN_MEMORY,
    COLUMN_GPUS,
    COLUMN_NICS,
    COLUMNS
};

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = string_in(object, key);

    return text ? text : "";
}

static void add_gpu(struct text *cell, const json_t *gpu)
{
    const char *pci = text_in(gpu, "pci");

    text_add(cell, "%d=%s", int_in(gpu, "index"), pci[0] ? pci : "unknown");
}

static void add_list(struct text *cell, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        text_add(cell, "%s", i ? "," : "");
        if (json_is_object(item))
            add_gpu(cell, item);
        else if (json_is_string(item))
            text_add(cell, "%s", json_string_value(item));
        else
            text_add(cell, "%d", (int)json_integer_value(item));
    }
    if (!json_array_size(list))
        text_add(cell, "-");
}

static void add_cell(struct text *cell, const json_t *row, enum column column)
{
    if (column == COLUMN_RANK || column == COLUMN_CORES)
        text_add(cell, "%d", int_in(row, column == COLUMN_RANK ? "local_rank" : "cores"));
    if (column == COLUMN_CPUS)
        text_add(cell, "%s%s", text_in(row, "cpus"), flag_in(row, "bind") ? "" : " (inherited)");
    if (column == COLUMN_MEMORY) {
        add_list(cell, json_object_get(row, "mems"));
        text_add(cell, " (%s)", text_in(row, "mempolicy"));
    }
    if (column == COLUMN_GPUS || column == COLUMN_NICS)
        add_list(cell, json_object_get(row, column == COLUMN_GPUS ? "gpus" : "nics"));
}

static const char *const headings[COLUMNS] = {"local rank", "cores", "CPUs",
                                              "NUMA node",  "GPU",   "NIC"};

void explain_rank(const json_t *placement, struct text *line)
{
    for (enum column column = COLUMN_CPUS; column < COLUMNS; column++) {
        text_add(line, "%s%s ", column > COLUMN_CPUS ? ", " : "", headings[column]);
        add_cell(line, placement, column);
    }
}

static void add_table(struct text *output, const json_t *const *rows, int count)
{
    int widths[COLUMNS] = {0};

    /* The first pass measures, and the second prints. Row -1 holds the headings. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = -1; i < count; i++) {
            for (enum column column = 0; column < COLUMNS; column++) {
                struct text cell = {0};
                if (i < 0)
                    text_add(&cell, "%s", headings[column]);
                else
                    add_cell(&cell, rows[i], column);
                if ((int)cell.length > widths[column])
                    widths[column] = (int)cell.length;
                if (pass && column == COLUMNS - 1)
                    text_add(output, "  %s\n", text_view(&cell));
                else if (pass)
                    text_add(output, "  %-*s", widths[column], text_view(&cell));
                text_free(&cell);
            }
        }
    }
}

/* Nodes whose tables are the same. */
struct group {
    struct text table;
    int first_row; /* of its first node */
    int row_count;
    int nodes;
    struct text hosts;
};

static void add_host(struct group *group, const json_t *const *rows, int count)
{
    if (group->nodes++ >= HOSTS_NAMED_MAX)
        return;
    int *ranks = allocate((size_t)count, sizeof(*ranks));
    for (int i = 0; i < count; i++)
        ranks[i] = int_in(rows[i], "rank");
    text_add(&group->hosts, "%s%s (rank%s ", group->nodes > 1 ? ", " : "", text_in(rows[0], "host"),
             plural(count));
    text_add_ranges(&group->hosts, ranks, count);
    text_add(&group->hosts, ")");
    free(ranks);
}

/* rows are sorted by node. Gives the number of groups. */
static int group_nodes(const json_t *const *rows, int count, struct group *groups)
{
    int group_count = 0;

    for (int first = 0, end = 0; first < count; first = end) {
        struct text table = {0};
        struct group *group = groups;
        while (end < count && int_in(rows[end], "node_rank") == int_in(rows[first], "node_rank"))
            end++;
        add_table(&table, rows + first, end - first);
        while (group < groups + group_count &&
               strcmp(text_view(&group->table), text_view(&table)) != 0)
            group++;
        if (group == groups + group_count)
            groups[group_count++] =
                (struct group){.table = table, .first_row = first, .row_count = end - first};
        else
            text_free(&table);
        add_host(group, rows + first, end - first);
    }
    return group_count;
}

static void render_groups(int format, const json_t *const *rows, int count, struct text *output)
{
    struct group *groups = allocate((size_t)count, sizeof(*groups));
    int group_count = group_nodes(rows, count, groups);
    struct picture picture = {0};

    for (int i = 0; i < group_count; i++) {
        struct group *group = &groups[i];
        if (group->nodes > HOSTS_NAMED_MAX)
            text_add(&group->hosts, " and %d more", group->nodes - HOSTS_NAMED_MAX);
        if (format == EXPLAIN_SVG)
            svg_add_node(&picture, text_view(&group->hosts), rows + group->first_row,
                         group->row_count);
        else
            text_add(output, "%s%d node%s: %s\n%s", i ? "\n" : "", group->nodes,
                     plural(group->nodes), text_view(&group->hosts), text_view(&group->table));
        text_free(&group->table);
        text_free(&group->hosts);
    }
    if (format == EXPLAIN_SVG)
        svg_finish(&picture, output);
    free(groups);
}

static void render_json(const json_t *const *rows, int count, const struct strlist *warnings,
                        struct text *output)
{
    json_t *document = json_pack("{sis[]s[]}", "version", EXPLAIN_VERSION, "ranks", "warnings");

    for (int i = 0; i < count; i++)
        (void)json_array_append(json_object_get(document, "ranks"), (json_t *)rows[i]);
    for (size_t i = 0; i < warnings->count; i++)
        (void)json_array_append_new(json_object_get(document, "warnings"),
                                    string_of_any_bytes(warnings->items[i]));
    char *dump = must_have(json_dumps(document, JSON_INDENT(2)));
    text_add(output, "%s\n", dump);
    free(dump);
    json_decref(document);
}

static int compare_rows(const void *left, const void *right, void *by_node)
{
    const json_t *a = *(const json_t *const *)left;
    const json_t *b = *(const json_t *const *)right;
    int order = *(const bool *)by_node ? int_in(a, "node_rank") - int_in(b, "node_rank") : 0;

    return order ? order : int_in(a, "rank") - int_in(b, "rank");
}

void explain_render(int format, const json_t *rows, const struct strlist *warnings,
                    struct text *output)
{
    size_t count = json_array_size(rows);
    const json_t **sorted = allocate(count, sizeof(const json_t *));
    bool by_node = format != EXPLAIN_JSON;

    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(rows, i);
    qsort_r(sorted, count, sizeof(const json_t *), compare_rows, &by_node);
    if (by_node)
        render_groups(format, sorted, (int)count, output);
    else
        render_json(sorted, (int)count, warnings, output);
    free(sorted);
}
