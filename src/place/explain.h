/* The plan of a whole job, for people and for programs. Pure. */
#ifndef RANKUP_PLACE_EXPLAIN_H
#define RANKUP_PLACE_EXPLAIN_H

#include <jansson.h>

#include "util/strlist.h"
#include "util/text.h"

enum explain_format { EXPLAIN_NOTHING, EXPLAIN_TEXT, EXPLAIN_JSON, EXPLAIN_SVG };

/*
 * rows has, in any order, each rank's part of its node's plan, with rank, local_rank, node_rank and
 * host added. For a picture, local rank 0's row also has the plan's sketch.
 */
void explain_render(int format, const json_t *rows, const struct strlist *warnings,
                    struct text *output);
/* One rank's part in a line. */
void explain_rank(const json_t *placement, struct text *line);

#endif
