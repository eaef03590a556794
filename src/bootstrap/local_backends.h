/* The backends that talk to no launcher. */
#ifndef RANKUP_BOOTSTRAP_LOCAL_BACKENDS_H
#define RANKUP_BOOTSTRAP_LOCAL_BACKENDS_H

#include "bootstrap/backend.h"

/* The job is this rank. */
extern const struct backend backend_alone;
/* The job is this node's tasks, as their variables tell. It goes no further than the layout. */
extern const struct backend backend_node_only;

#endif
