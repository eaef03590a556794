/* What a search for the checkpoint of --resume comes to. */
#ifndef RANKUP_PROTO_CHECKPOINT_H
#define RANKUP_PROTO_CHECKPOINT_H

#include "proto/schema.h"

/* How the engine learns of its checkpoint. */
enum resume_use {
    RESUME_PASSED,
    RESUME_OFFERED,  /* only in RANKUP_RESUME, which it may never read */
    RESUME_REQUIRED, /* by an argument that cannot be dropped */
};

struct checkpoint_choice {
    const char *path;     /* NULL if there is none */
    int64_t stamp;        /* changes with the path, and when a file is written again; 0 for none */
    int64_t written_at;   /* see clock_wall, but by the file system's clock */
    struct strlist notes; /* what was passed over, and why */
};

extern const struct field checkpoint_choice_fields[];

#endif
