#include "lib/board_client.h"

#include <stdlib.h>
#include <string.h>

#include "lib/dial.h"
#include "util/clock.h"
#include "util/number.h"
#include "util/text.h"

enum { SECRET_HALF = BOARD_SECRET_DIGITS / 2 };

int board_client_open(struct board_client *board, const char *keeper, struct error *err)
{
    struct strlist words = {0};
    long port = 0;

    *board = (struct board_client){.channel = channel_on(-1)};
    strlist_add_split(&words, keeper, ' ');
    bool valid = words.count == 3 && strlen(words.items[2]) == BOARD_SECRET_DIGITS &&
                 format_into(board->address, sizeof(board->address), "%s", words.items[0]) &&
                 parse_number(words.items[1], 1, UINT16_MAX, &port) &&
                 format_into(board->secret, sizeof(board->secret), "%s", words.items[2]);
    board->port = (int)port;
    int result = strlist_check(&words, err);
    strlist_free(&words);
    if (result == 0 && !valid)
        return fail(err, "RANKUP_KEEPER is not 'ADDRESS PORT SECRET'; leave it to rankup");
    return result;
}

void board_client_close(struct board_client *board)
{
    channel_close(&board->channel);
}

/* Takes the reference to request. */
static json_t *converse(struct board_client *board, json_t *request, int64_t deadline,
                        struct error *err)
{
    json_t *answer = NULL;

    if (channel_send(&board->channel, request, deadline, err) < 0)
        return NULL;
    while (channel_read(&board->channel, &answer, err) == 0) {
        int ready = poll_one(board->channel.fd, POLLIN, deadline, err);
        if (ready == 0) {
            board->lost = false;
            error_set(err, STATUS_DEADLINE, "no answer");
        }
        if (ready <= 0)
            return NULL;
    }
    return answer;
}

static int greet(struct board_client *board, int64_t deadline, struct error *err)
{
    board->channel = channel_on(dial_begin(board->address, board->port, err));
    if (board->channel.fd < 0 || dial_finish(board->channel.fd, deadline, err) < 0)
        return -1;
    json_t *hello = json_pack("{ss#ss}", "secret", board->secret, SECRET_HALF, "role", "board");
    json_t *answer = converse(board, hello, deadline, err);
    if (!answer)
        return -1;
    const char *proof = json_string_value(json_object_get(answer, "secret"));
    bool proven = proof && strcmp(proof, board->secret + SECRET_HALF) == 0;
    json_decref(answer);
    return proven ? 0 : fail(err, "another program answers there");
}

/* Takes the reference to request. */
static json_t *ask(struct board_client *board, json_t *request, int64_t deadline, struct error *err)
{
    json_t *answer = NULL;

    board->lost = true;
    if (board->channel.fd >= 0 || greet(board, deadline, err) == 0)
        answer = converse(board, json_incref(request), deadline, err);
    json_decref(request);
    const char *refusal = json_string_value(json_object_get(answer, "error"));
    if (refusal) {
        error_set(err, STATUS_FAILED,
                  "the job's keeper refuses: %s; make fewer NCCL ids and checks in one step, as by "
                  "ncclCommSplit, or use fewer ranks",
                  refusal);
        json_decref(answer);
        return NULL;
    }
    if (answer) {
        board->lost = false;
        return answer;
    }
    board_client_close(board);
    error_set(err, err->status,
              "cannot use the job's keeper at %s port %d: %s; it ends with the last rank of the "
              "first node, so look for errors there",
              board->address, board->port, err->text);
    return NULL;
}

int board_client_put(struct board_client *board, const char *key, const json_t *value,
                     int64_t deadline, struct error *err)
{
    char *text = allocated(json_dumps(value, JSON_COMPACT), err);
    json_t *answer =
        text ? ask(board, json_pack("{ssss}", "put", key, "value", text), deadline, err) : NULL;
    int result = answer ? 0 : -1;

    json_decref(answer);
    free(text);
    return result;
}

json_t *board_client_get(struct board_client *board, const char *key, int64_t deadline,
                         struct error *err)
{
    json_t *answer = ask(board, json_pack("{ss}", "get", key), deadline, err);
    json_t *value = NULL;
    const char *text;

    if (answer && message_unpack(answer, err, "{ss}", "value", &text) == 0 &&
        !(value = json_loads(text, 0, NULL)))
        error_set(err, STATUS_FAILED, "the board's %s is not JSON; use one rankup on all nodes",
                  key);
    json_decref(answer);
    return value;
}

long board_client_count(struct board_client *board, const char *key, int64_t deadline,
                        struct error *err)
{
    json_t *answer = ask(board, json_pack("{ss}", "count", key), deadline, err);
    int count = -1;

    if (answer && message_unpack(answer, err, "{si}", "count", &count) < 0)
        count = -1;
    json_decref(answer);
    return count;
}
