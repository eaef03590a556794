/* Many channels that one event loop serves. */
#ifndef RANKUP_NET_LINES_H
#define RANKUP_NET_LINES_H

#include <jansson.h>
#include <stdbool.h>

#include "net/channel.h"
#include "util/error.h"

struct line {
    struct channel channel;
    int number;   /* the owner's; -1 at first */
    json_t *note; /* the owner's; released with the line */
};

struct lines {
    int events;          /* readable when lines_serve has work; -1 when closed */
    struct line **by_fd; /* NULL where there is none */
    int capacity;
    int count;
};

#define LINES_CLOSED ((struct lines){.events = -1})

struct lines_listener {
    /* Gives false to hang up. */
    bool (*hear)(void *context, struct line *line, json_t *message);
    /* Called last for a line that either side has hung up; may be NULL. */
    void (*lose)(void *context, struct line *line, const char *why);
    void *context;
};

int lines_open(struct lines *lines, struct error *err);
/* Takes the socket, also if it fails. */
struct line *lines_add(struct lines *lines, int fd, struct error *err);
/* Reads what has come, and never waits. */
int lines_serve(struct lines *lines, const struct lines_listener *listener, struct error *err);
/* The line on that descriptor, or NULL. */
struct line *lines_find(const struct lines *lines, int fd);
/* Each takes the reference to message. A failure shows as a hang-up in lines_serve. */
void line_tell(struct line *line, json_t *message);
void lines_tell_all(const struct lines *lines, json_t *message);
void lines_close(struct lines *lines);

#endif
