/*
 * Where engines pass each other small values, such as a further NCCL id. librankup speaks this, in
 * any version, so it must not change.
 *
 *   {put: key, value}  ->  {done: true}
 *   {get: key}         ->  {value}        once the key exists
 *   {count: key}       ->  {count}        how often that key was counted before
 *   any                ->  {error}        beyond a limit
 */
#ifndef RANKUP_KEEPER_BOARD_H
#define RANKUP_KEEPER_BOARD_H

#include <jansson.h>

#include "net/lines.h"
#include "util/error.h"

struct board {
    struct lines lines;
    json_t *values;
    json_t *counts;
    json_t *waiters; /* for each key, the descriptors of the lines that asked for it */
    size_t bytes;
};

#define BOARD_CLOSED ((struct board){.lines.events = -1})

/* Call board_close also after a failure. */
int board_open(struct board *board, struct error *err);
/* Takes the socket. */
int board_admit(struct board *board, int fd, struct error *err);
int board_serve(struct board *board, struct error *err);
void board_close(struct board *board);

#endif
