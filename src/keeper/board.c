#include "keeper/board.h"

#include <string.h>

#include "util/json.h"

enum {
    KEY_MAX = 256,
    VALUE_MAX = 1 << 20,
    BOARD_MAX = 256 << 20,
    ENTRY_OVERHEAD = 128,
    /* JSON may spend six bytes on one. */
    REQUEST_MAX = 6 * (KEY_MAX + VALUE_MAX) + 64,
};

#define FULL "the keeper holds 256 MiB of values at most"

int board_open(struct board *board, struct error *err)
{
    *board =
        (struct board){.values = json_object(), .counts = json_object(), .waiters = json_object()};
    if (lines_open(&board->lines, err) < 0)
        return -1;
    return board->values && board->counts && board->waiters ? 0 : fail_no_memory(err);
}

void board_close(struct board *board)
{
    lines_close(&board->lines);
    json_decref(board->values);
    json_decref(board->counts);
    json_decref(board->waiters);
    *board = BOARD_CLOSED;
}

int board_admit(struct board *board, int fd, struct error *err)
{
    struct line *line = lines_add(&board->lines, fd, err);

    if (line)
        line->channel.limit = REQUEST_MAX;
    return line ? 0 : -1;
}

static bool refuse(struct line *line, const char *reason)
{
    line_tell(line, json_pack("{ss}", "error", reason));
    return true;
}

/* A line's note is the key that it waits for. */
static void wake_waiters(struct board *board, const json_t *key, json_t *value)
{
    const json_t *waiters = json_object_get(board->waiters, json_string_value(key));

    for (size_t i = 0; i < json_array_size(waiters); i++) {
        struct line *line =
            lines_find(&board->lines, (int)json_integer_value(json_array_get(waiters, i)));
        if (!line || !json_equal(line->note, key))
            continue;
        json_decref(line->note);
        line->note = NULL;
        line_tell(line, json_pack("{sO}", "value", value));
    }
    (void)json_object_del(board->waiters, json_string_value(key));
}

static bool put(struct board *board, struct line *line, const json_t *key, json_t *value)
{
    const json_t *old = json_object_get(board->values, json_string_value(key));
    size_t bytes = board->bytes + json_string_length(value) - json_string_length(old) +
                   (old ? 0 : json_string_length(key) + ENTRY_OVERHEAD);

    if (json_string_length(value) > VALUE_MAX)
        return refuse(line, "a value may have 1 MiB at most");
    if (bytes > BOARD_MAX)
        return refuse(line, FULL);
    if (!json_is_string(value) || json_object_set(board->values, json_string_value(key), value) < 0)
        return false;
    board->bytes = bytes;
    wake_waiters(board, key, value);
    line_tell(line, json_pack("{sb}", "done", true));
    return true;
}

static bool get(struct board *board, struct line *line, json_t *key)
{
    const char *name = json_string_value(key);
    json_t *value = json_object_get(board->values, name);

    if (value) {
        line_tell(line, json_pack("{sO}", "value", value));
        return true;
    }
    line->note = json_incref(key);
    return (json_object_get(board->waiters, name) ||
            json_object_set_new(board->waiters, name, json_array()) == 0) &&
           json_array_append_new(json_object_get(board->waiters, name),
                                 json_integer(line->channel.fd)) == 0;
}

static bool count(struct board *board, struct line *line, const json_t *key)
{
    json_int_t before = number_in(board->counts, json_string_value(key));
    size_t bytes = board->bytes + (before ? 0 : json_string_length(key) + ENTRY_OVERHEAD);

    if (bytes > BOARD_MAX)
        return refuse(line, FULL);
    if (json_object_set_new(board->counts, json_string_value(key), json_integer(before + 1)) < 0)
        return false;
    board->bytes = bytes;
    line_tell(line, json_pack("{sI}", "count", before));
    return true;
}

static bool hear(void *context, struct line *line, json_t *message)
{
    json_t *to_put = json_object_get(message, "put"), *to_get = json_object_get(message, "get");
    json_t *key = to_put ? to_put : to_get ? to_get : json_object_get(message, "count");

    if (!json_is_string(key) || line->note)
        return false;
    if (json_string_length(key) > KEY_MAX)
        return refuse(line, "a key may have 256 bytes at most");
    if (to_put)
        return put(context, line, key, json_object_get(message, "value"));
    return to_get ? get(context, line, key) : count(context, line, key);
}

int board_serve(struct board *board, struct error *err)
{
    return lines_serve(&board->lines, &(struct lines_listener){.hear = hear, .context = board},
                       err);
}
