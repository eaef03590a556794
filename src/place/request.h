/* What a plan is asked for. */
#ifndef RANKUP_PLACE_REQUEST_H
#define RANKUP_PLACE_REQUEST_H

#include <stdbool.h>
#include <stdint.h>

#include "util/strlist.h"

enum bind_mode { BIND_AUTO, BIND_NEAR, BIND_NONE };
enum membind_mode { MEMBIND_PREFERRED, MEMBIND_STRICT, MEMBIND_NONE };
enum visible_mode { VISIBLE_ALL, VISIBLE_OWN, VISIBLE_NONE };
enum { COUNT_AUTO = -1 };

struct place_options {
    int bind;          /* enum bind_mode */
    int membind;       /* enum membind_mode */
    int visible;       /* enum visible_mode */
    int gpus_per_rank; /* 0 if not given, or COUNT_AUTO */
    bool share_gpus;
    bool bind_only; /* the environment will not change, and nothing may be refused */
    char *topology;
    char *cpus;
};

struct place_request {
    const struct place_options *options;
    const struct strlist *env;
    /* Where only the CUDA runtime knows a GPU: the libraries to try, and how long. */
    void (*list_cuda_runtimes)(const struct place_request *request, struct strlist *paths);
    void *context;
    int64_t deadline;
    bool sketch;   /* add what a picture needs */
    bool offline;  /* the machine is not this one */
    bool per_node; /* the command is a launcher */
    int job_nodes;
    int job_size;
};

/* Not for users: `rankup OPTION LIBRARY...` is the process that asks the CUDA runtime. */
#define PLACE_HELPER_OPTION "--internal-first-gpu"

#endif
