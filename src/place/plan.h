/* The plan for one node: a pure function of the machine, the tasks and the options. */
#ifndef RANKUP_PLACE_PLAN_H
#define RANKUP_PLACE_PLAN_H

#include "place/machine.h"
#include "place/request.h"
#include "place/visible.h"

/* Fills in the gpu of the entries that lack one, where it can find out. */
typedef void identify_gpus(struct machine *machine, struct visible_gpu **entries, int count,
                           const struct place_request *request);

/* See place_plan_node. identify may be NULL, and is the only way for anything else to get in. */
json_t *plan_make(struct machine *machine, const struct place_request *request, const json_t *tasks,
                  identify_gpus *identify, struct error *err);

#endif
