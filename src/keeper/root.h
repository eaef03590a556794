/*
 * The root of an NCCL id, in a child of the keeper. NCCL fixes its interface at its first call and
 * has no way to stop a root, so each id gets a process of its own.
 */
#ifndef RANKUP_KEEPER_ROOT_H
#define RANKUP_KEEPER_ROOT_H

#include <jansson.h>
#include <sys/types.h>

#include "net/address.h"
#include "net/channel.h"
#include "util/strlist.h"

struct root {
    struct strlist libraries; /* to try in turn; with none, no id is made */
    struct strlist env;
    pid_t pid;
    struct channel channel; /* open until the answer has come */
    json_t *answer;         /* see nccl_make_id; NULL until then */
};

#define ROOT_CLOSED ((struct root){.channel.fd = -1})

/* Ends any earlier root, and starts one that listens on that address's interface. */
int root_start(struct root *root, const struct address *address, struct error *err);
/* Call it when the channel is readable. */
int root_serve(struct root *root, struct error *err);
void root_close(struct root *root);

#endif
