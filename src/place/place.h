/*
 * Placement: each task describes itself, the node's leader plans for all of them, and each
 * applies its part. Descriptions and plans are JSON, since they travel between the ranks.
 */
#ifndef RANKUP_PLACE_PLACE_H
#define RANKUP_PLACE_PLACE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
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

/* Call it before any thread exists: it takes hwloc's variables out of rankup's own environment. */
void place_prepare_process(const struct place_options *options);

/* The calling task's CPUs and GPUs. slurm_task: Slurm's binding variables are about this task. */
json_t *place_describe_task(const struct strlist *env, bool slurm_task, struct error *err);

/*
 * Plans a node for tasks, an array by local rank. Gives {"ranks": [...], "warnings": [...]}.
 * A rank has: cpus (a Linux list), cores (a count), bind (whether to set that mask), mems,
 * mempolicy ("preferred", "bind" or "inherited"), gpus (each with pci, index and name), mig (which
 * implies VISIBLE_OWN), nics, and env (variables to set, or with null to unset).
 */
json_t *place_plan_node(const struct place_request *request, const json_t *tasks,
                        struct error *err);

/* How many GPUs a task in this environment sees. */
int place_count_gpus(const struct place_request *request, struct error *err);

/* Not for users: `rankup OPTION LIBRARY...` is the process that asks the CUDA runtime. */
#define PLACE_HELPER_OPTION "--internal-first-gpu"
/* That process's work: prints the PCI address of CUDA device 0. */
int place_print_first_gpu(char *const *libraries);

/* Each acts on the calling thread and on what it executes, and reads the result back. */
int place_apply_cpus(const json_t *rank, struct error *err);
int place_apply_memory(const json_t *rank, struct error *err);
/* RDMA pins memory, and Slurm often passes on the login node's low soft limit. */
int place_raise_memlock(struct error *err);

#endif
