/* Draws a node's packages, NUMA nodes, cores, GPUs and NICs, coloured by rank. Pure. */
#ifndef RANKUP_PLACE_SVG_H
#define RANKUP_PLACE_SVG_H

#include <jansson.h>

#include "util/text.h"

struct picture {
    struct text body;
    int width;
    int height;
};

/* rows are the node's, by local rank; see explain_render. Each node goes below the last. */
void svg_add_node(struct picture *picture, const char *title, const json_t *const *rows, int count);
/* Adds the whole document to output, and frees the picture. */
void svg_finish(struct picture *picture, struct text *output);

#endif
