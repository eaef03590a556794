/*
 * The store's parser and commands. The input is a series of pieces, each a byte that names the
 * client and what happens, a byte of length, and that many bytes for the client to send.
 */
#include <stdbool.h>
#include <string.h>

#include "fuzz.h"
#include "store/session.h"

/* The limit is small, so that the store is often full. */
enum { CLIENTS = 4, LIMIT = 4096, HANGS_UP = 1 << 2, UNGREETED = 1 << 3, DEAF = 1 << 4 };

struct run {
    struct shared_state shared_state;
    struct session clients[CLIENTS];
    size_t read_size, write_size;
    struct text heard;
};

static void hang_up(struct run *run, struct session *client, bool greeted)
{
    session_end(client);
    *client = (struct session){.shared_state = &run->shared_state, .greeted = greeted};
}

static void handle_message(struct run *run, struct session *client)
{
    while (client->outbox.length) {
        struct iovec pieces[2];
        size_t count = outbox_peek(&client->outbox, pieces, COUNT_OF(pieces)), sent = 0;
        for (size_t i = 0; i < count && sent < run->read_size; i++) {
            size_t room = run->read_size - sent;
            size_t part = pieces[i].iov_len < room ? pieces[i].iov_len : room;
            text_add_bytes(&run->heard, pieces[i].iov_base, part);
            sent += part;
        }
        require(sent > 0 && sent <= client->outbox.length);
        outbox_drop(&client->outbox, sent);
    }
}

/* Tells whether the client is still there. */
static bool send_message(struct run *run, struct session *client, const uint8_t *data, size_t size)
{
    struct text *inbox = &client->inbox;
    struct error err;

    text_add_bytes(inbox, (const char *)data, size);
    /* Without spare room, the sanitizer sees a read past the end. */
    char *exact = realloc(inbox->data, inbox->length);
    require(exact != NULL);
    inbox->data = exact;
    inbox->capacity = inbox->length;
    int result = session_advance(client, &err);
    for (; result == 0 && client->paused; result = session_advance(client, &err))
        handle_message(run, client);
    require(run->shared_state.table.used <= LIMIT);
    require(result == 0 || (client->drop_reason < DROP_REASONS && err.text[0]));
    return result == 0;
}

static void play(struct run *run, const uint8_t *data, size_t size)
{
    shared_state_open(&run->shared_state, LIMIT);
    for (int i = 0; i < CLIENTS; i++)
        run->clients[i] = (struct session){.shared_state = &run->shared_state, .greeted = true};
    for (size_t at = 2, end; at <= size; at = end + 2) {
        unsigned what = data[at - 2];
        struct session *client = &run->clients[what % CLIENTS];
        bool stays = true;
        end = at + data[at - 1] < size ? at + data[at - 1] : size;
        for (size_t part; stays && at < end; at += part) {
            part = end - at < run->write_size ? end - at : run->write_size;
            stays = send_message(run, client, data + at, part);
        }
        if (!(what & DEAF))
            handle_message(run, client);
        if (!stays || (what & HANGS_UP))
            hang_up(run, client, !(what & UNGREETED));
        for (struct session *woken;
             !(what & DEAF) && (woken = shared_state_take_woken(&run->shared_state));)
            handle_message(run, woken);
    }
    for (int i = 0; i < CLIENTS; i++)
        session_end(&run->clients[i]);
    require(shared_state_take_woken(&run->shared_state) == NULL);
    shared_state_close(&run->shared_state);
    require(run->shared_state.table.used == 0 && run->shared_state.table.value_count == 0);
}

/* How the network cuts up the bytes must change no answer. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct run whole = {.read_size = SIZE_MAX, .write_size = SIZE_MAX};
    struct run cut = {.read_size = 1 + size % 61, .write_size = 1 + size % 7};

    play(&whole, data, size);
    play(&cut, data, size);
    require(whole.heard.length == cut.heard.length);
    require(memcmp(text_view(&whole.heard), text_view(&cut.heard), cut.heard.length) == 0);
    text_free(&whole.heard);
    text_free(&cut.heard);
    return 0;
}
