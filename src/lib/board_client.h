/* A client of the keeper's board: strings by key, for all ranks of the job. */
#ifndef RANKUP_LIB_BOARD_CLIENT_H
#define RANKUP_LIB_BOARD_CLIENT_H

#include "net/address.h"
#include "net/channel.h"

enum { BOARD_SECRET_DIGITS = 64 };

/* A request that fails hangs up, and the next one connects again. */
struct board_client {
    struct channel channel;
    char address[INET6_ADDRSTRLEN];
    int port;
    char secret[BOARD_SECRET_DIGITS + 1];
    bool lost; /* the last request failed for want of a keeper, not of time */
};

/* keeper is the value of RANKUP_KEEPER. Does not connect yet. */
int board_client_open(struct board_client *board, const char *keeper, struct error *err);
void board_client_close(struct board_client *board);
int board_client_put(struct board_client *board, const char *key, const json_t *value,
                     int64_t deadline, struct error *err);
/* Waits for the key. */
json_t *board_client_get(struct board_client *board, const char *key, int64_t deadline,
                         struct error *err);
/* How often the key was counted before, or -1. */
long board_client_count(struct board_client *board, const char *key, int64_t deadline,
                        struct error *err);

#endif
