/* What an agent starts with. */
#ifndef RANKUP_AGENT_CONFIG_H
#define RANKUP_AGENT_CONFIG_H

#include "options/meeting_options.h"
#include "proto/agent.h"
#include "proto/job.h"

/* How the agents find their root. */
enum meeting_kind {
    MEET_ALONE,
    MEET_IN_STEP,     /* on the step's first node, at one of the ports that its name gives */
    MEET_BY_PMI,      /* where rank 0's agent has published with the launcher */
    MEET_AT_ENDPOINT, /* where rankup-torchrun's options say */
};

struct agent_config {
    enum meeting_kind kind;
    char job[JOB_NAME_MAX]; /* the same in all agents of the job */
    int auth;               /* enum auth_mode */
    struct node_entry own;  /* without its ranks, where they come with the joining */
    bool asks_ranks;        /* they do */
    bool is_root;           /* or at an endpoint, is to be it if it can */

    /* What the root waits for. */
    int size;             /* the ranks, if the launcher has numbered them; else 0 */
    struct strlist hosts; /* those of the step */
    int min_nodes, max_nodes;

    const struct torchrun_meeting *torchrun; /* or NULL */
    int pmi_fd;
};

#endif
