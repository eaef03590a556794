#include "place/svg.h"

#include <string.h>

#include "place/sketch.h"
#include "util/json.h"

enum {
    MARGIN = 12,
    PAD = 8,
    LINE = 20, /* the height of a label */
    CELL = 26, /* a core, with the gap after it */
    CACHE_GAP = 5,
    COLUMNS = 8,
    CHIP = 22, /* a GPU or NIC, with the gap below it */
    BOX_WIDTH = COLUMNS * CELL + 2 * PAD - 2,
    BOXES_ACROSS = 4,
    LEGEND_ENTRY = 112,
};

#define UNUSED_COLOUR "#ffffff"
#define WITHHELD_COLOUR "#d0d0d0"

struct node {
    struct picture *picture;
    const json_t *const *rows;
    int count;
};

/* Light enough for black text, and neighbours differ in hue. */
static const char *colour_of(int rank)
{
    static const char *const colours[] = {
        "#8ecbf0", "#f7b267", "#8fd9a8", "#f39c9c", "#c5a8ec", "#f3e37c", "#f5b3dc", "#7fdcd8",
        "#6fa8f5", "#e6925a", "#b5d96a", "#e87a9b", "#a49cf0", "#d4b483", "#d98fe0", "#5fc4a8"};

    if (rank < 0)
        return rank == SKETCH_WITHHELD ? WITHHELD_COLOUR : UNUSED_COLOUR;
    return colours[(size_t)rank % COUNT_OF(colours)];
}

static int number_at(const json_t *array, size_t index)
{
    return (int)json_integer_value(json_array_get(array, index));
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static void rectangle(struct text *svg, int x, int y, int width, int height, const char *fill)
{
    text_add(svg,
             "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"3\" fill=\"%s\" "
             "stroke=\"#777\"/>\n",
             x, y, width, height, fill);
}

static void label(struct text *svg, int x, int y, const char *attributes, const char *words)
{
    text_add(svg, "<text x=\"%d\" y=\"%d\"%s>", x, y, attributes);
    for (; *words; words++) {
        /* U+FFFE and U+FFFF are UTF-8, but not XML. */
        if (starts_with(words, "\xef\xbf\xbe") || starts_with(words, "\xef\xbf\xbf"))
            words += 2;
        else if (strchr("<>&\"'", *words))
            text_add(svg, "&#%d;", *words);
        else
            text_add_bytes(svg, words, 1);
    }
    text_add(svg, "</text>\n");
}

/* The first local rank that has the GPU or the NIC. */
static int user_of(const struct node *node, const char *key, const char *name)
{
    for (int local = 0; local < node->count; local++) {
        const json_t *list = json_object_get(node->rows[local], key);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *item = json_array_get(list, i);
            const char *own =
                json_string_value(json_is_object(item) ? json_object_get(item, "pci") : item);
            if (own && strcmp(own, name) == 0)
                return local;
        }
    }
    return SKETCH_UNUSED;
}

/* These draw from y down, and give the y below what they drew. */
static int draw_cores(struct text *svg, const json_t *cores, int x, int y)
{
    size_t count = json_array_size(cores);
    int column = 0;

    for (size_t i = 0; i < count; i++, column++) {
        const json_t *core = json_array_get(cores, i);
        /* A cache starts a new row, unless it is so small that the box would become a tower. */
        bool new_cache = i && number_at(core, 1) != number_at(json_array_get(cores, i - 1), 1) &&
                         column > COLUMNS / 2;
        char cpu[16];
        if (new_cache || column == COLUMNS) {
            y += CELL + (new_cache ? CACHE_GAP : 0);
            column = 0;
        }
        (void)format_into(cpu, sizeof(cpu), "%d", number_at(core, 0));
        rectangle(svg, x + column * CELL, y, CELL - 2, CELL - 2, colour_of(number_at(core, 2)));
        label(svg, x + column * CELL + CELL / 2 - 1, y + 16,
              " font-size=\"10\" text-anchor=\"middle\"", cpu);
    }
    return y + CELL + CACHE_GAP;
}

static int draw_devices(struct text *svg, const struct node *node, const json_t *box,
                        const char *key, int x, int y)
{
    const json_t *names = json_object_get(box, key);

    for (size_t i = 0; i < json_array_size(names); i++, y += CHIP) {
        const char *name = json_string_value(json_array_get(names, i));
        int user = user_of(node, key, name);
        char words[128];
        rectangle(svg, x, y, COLUMNS * CELL - 2, CHIP - 3, colour_of(user));
        (void)format_into(words, sizeof(words), "%s %s", strcmp(key, "gpus") == 0 ? "GPU" : "NIC",
                          name);
        label(svg, x + 6, y + 14, "", words);
        (void)format_into(words, sizeof(words), "rank %d",
                          user < 0 ? 0 : int_in(node->rows[user], "rank"));
        if (user >= 0)
            label(svg, x + COLUMNS * CELL - 8, y + 14, " text-anchor=\"end\"", words);
    }
    return y;
}

/* Draws boxes[first] to boxes[end - 1] side by side, all of one height. */
static int draw_row(struct text *svg, const struct node *node, const json_t *boxes, size_t first,
                    size_t end, int y)
{
    struct text contents = {0};
    int bottom = y;

    for (size_t i = first; i < end; i++) {
        const json_t *box = json_array_get(boxes, i);
        int x = MARGIN + 2 * PAD + (int)(i - first) * (BOX_WIDTH + PAD);
        char title[32];
        (void)format_into(title, sizeof(title), "NUMA node %d", int_in(box, "numa"));
        label(&contents, x, y + 15, "", title);
        int below = draw_cores(&contents, json_object_get(box, "cores"), x, y + LINE + 2);
        below = draw_devices(&contents, node, box, "gpus", x, below);
        bottom = larger(bottom, draw_devices(&contents, node, box, "nics", x, below) + PAD / 2);
    }
    for (size_t i = first; i < end; i++)
        rectangle(svg, MARGIN + PAD + (int)(i - first) * (BOX_WIDTH + PAD), y, BOX_WIDTH,
                  bottom - y, "#fafafa");
    text_add(svg, "%s", text_view(&contents));
    text_free(&contents);
    return bottom + PAD;
}

static int draw_package(const struct node *node, const json_t *boxes, size_t first, size_t end,
                        int y)
{
    struct picture *picture = node->picture;
    struct text contents = {0};
    int across = end - first < BOXES_ACROSS ? (int)(end - first) : BOXES_ACROSS;
    int width = across * (BOX_WIDTH + PAD) + PAD;
    int bottom = y + LINE + 2;
    char title[32];

    for (size_t row = first; row < end; row += BOXES_ACROSS)
        bottom = draw_row(&contents, node, boxes, row,
                          row + BOXES_ACROSS < end ? row + BOXES_ACROSS : end, bottom);
    (void)format_into(title, sizeof(title), "package %d",
                      int_in(json_array_get(boxes, first), "package"));
    rectangle(&picture->body, MARGIN, y, width, bottom - y, "#ececec");
    label(&picture->body, MARGIN + PAD, y + 15, "", title);
    text_add(&picture->body, "%s", text_view(&contents));
    picture->width = larger(picture->width, width + 2 * MARGIN);
    text_free(&contents);
    return bottom + PAD;
}

static int draw_legend(const struct node *node, int y)
{
    struct text *svg = &node->picture->body;
    int x = MARGIN;

    for (int entry = 0; entry < node->count + 2; entry++, x += LEGEND_ENTRY) {
        int rank = entry < node->count    ? entry
                   : entry == node->count ? SKETCH_UNUSED
                                          : SKETCH_WITHHELD;
        char words[32];
        if (rank >= 0)
            (void)format_into(words, sizeof(words), "rank %d", int_in(node->rows[rank], "rank"));
        else
            (void)format_into(words, sizeof(words), "%s",
                              rank == SKETCH_UNUSED ? "unused" : "not granted");
        if (x > MARGIN && x + LEGEND_ENTRY > node->picture->width) {
            x = MARGIN;
            y += LINE;
        }
        rectangle(svg, x, y, 14, 14, colour_of(rank));
        label(svg, x + 20, y + 12, "", words);
    }
    return y + LINE + PAD;
}

void svg_add_node(struct picture *picture, const char *title, const json_t *const *rows, int count)
{
    const struct node node = {.picture = picture, .rows = rows, .count = count};
    const json_t *boxes = json_object_get(rows[0], "sketch");
    int y = picture->height + MARGIN;

    label(&picture->body, MARGIN, y + 12, " font-size=\"14\" font-weight=\"bold\"", title);
    picture->width = larger(picture->width, 2 * MARGIN + 9 * (int)strlen(title));
    y += LINE + 4;
    for (size_t first = 0, end = 0; first < json_array_size(boxes); first = end) {
        int package = int_in(json_array_get(boxes, first), "package");
        while (end < json_array_size(boxes) &&
               int_in(json_array_get(boxes, end), "package") == package)
            end++;
        y = draw_package(&node, boxes, first, end, y);
    }
    picture->height = draw_legend(&node, y);
}

void svg_finish(struct picture *picture, struct text *output)
{
    text_add(output,
             "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 "
             "%d %d\" "
             "font-family=\"sans-serif\" font-size=\"12\">\n"
             "<rect width=\"100%%\" height=\"100%%\" fill=\"#ffffff\"/>\n%s</svg>\n",
             picture->width, picture->height, picture->width, picture->height,
             text_view(&picture->body));
    text_free(&picture->body);
}
