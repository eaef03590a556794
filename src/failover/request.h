/* rankup-failover's command line. Pure. */
#ifndef RANKUP_FAILOVER_REQUEST_H
#define RANKUP_FAILOVER_REQUEST_H

#include "util/error.h"

struct request {
    int spare_nodes;
    int min_nodes;            /* 0 if the size must not change */
    char *const *srun;        /* the step's command line */
    const char *fixed_answer; /* for --help and --version; or NULL */
};

int request_parse(char *const *words, struct request *request, struct error *err);

#endif
