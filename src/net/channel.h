/* Framing: a 4-byte length in network order, then that many bytes of JSON. */
#ifndef RANKUP_NET_CHANNEL_H
#define RANKUP_NET_CHANNEL_H

#include <jansson.h>
#include <stdint.h>

#include "util/error.h"
#include "util/strlist.h"

/* Raised whenever a message between two rankup processes changes its meaning. */
enum { EXCHANGE_VERSION = 3 };
enum { MESSAGE_MAX = 256 << 20 };

struct channel {
    int fd; /* a stream socket; -1 when closed */
    unsigned char header[4];
    size_t limit; /* a longer message fails the read */

    char *body;
    size_t received; /* bytes of the current frame, its header included */
};

struct channel channel_on(int fd);
void channel_close(struct channel *channel);
/* Never blocks, and never reads past one message. Gives 1 with a message, 0 without, or -1. */
int channel_read(struct channel *channel, json_t **message, struct error *err);
/* The same, but waits. At the deadline it gives 0, and sets the error too. */
int channel_await(struct channel *channel, json_t **message, int64_t deadline, struct error *err);
/* Takes the caller's reference to message, which may be the NULL of a failed json_pack. */
int channel_send(struct channel *channel, json_t *message, int64_t deadline, struct error *err);
/* The same, but gives the bytes to send, which the caller frees; or NULL. */
char *channel_frame(json_t *message, size_t *size);

/* Like json_unpack, with the failure put in the user's terms. */
int message_unpack(const json_t *message, struct error *err, const char *format, ...);

#endif
