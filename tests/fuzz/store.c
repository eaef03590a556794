/*
 * The store's parser and commands. The input is a series of pieces, each a byte that names the
 * client and what happens, a byte of length, and that many bytes for the client to send.
 */
#include <stdbool.h>
#include <string.h>

#include "fuzz.h"
#include "store/dialogue.h"

/* The limit is small, so that the store is often full. */
enum { CLIENTS = 4, LIMIT = 4096, HANGS_UP = 1 << 2, UNGREETED = 1 << 3, DEAF = 1 << 4 };

struct run {
    struct forum forum;
    struct dialogue clients[CLIENTS];
    size_t read_size, write_size;
    struct text heard;
};

static void hang_up(struct run *run, struct dialogue *client, bool greeted)
{
    dialogue_end(client);
    *client = (struct dialogue){.forum = &run->forum, .greeted = greeted};
}

static void hear(struct run *run, struct dialogue *client)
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
static bool tell(struct run *run, struct dialogue *client, const uint8_t *data, size_t size)
{
    struct text *inbox = &client->inbox;
    struct error err;

    text_add_bytes(inbox, (const char *)data, size);
    /* Without spare room, the sanitizer sees a read past the end. */
    char *exact = realloc(inbox->data, inbox->length);
    require(exact != NULL);
    inbox->data = exact;
    inbox->capacity = inbox->length;
    int result = dialogue_advance(client, &err);
    for (; result == 0 && client->paused; result = dialogue_advance(client, &err))
        hear(run, client);
    require(run->forum.table.used <= LIMIT);
    require(result == 0 || (client->offence < OFFENCES && err.text[0]));
    return result == 0;
}

static void play(struct run *run, const uint8_t *data, size_t size)
{
    forum_open(&run->forum, LIMIT);
    for (int i = 0; i < CLIENTS; i++)
        run->clients[i] = (struct dialogue){.forum = &run->forum, .greeted = true};
    for (size_t at = 2, end; at <= size; at = end + 2) {
        unsigned what = data[at - 2];
        struct dialogue *client = &run->clients[what % CLIENTS];
        bool stays = true;
        end = at + data[at - 1] < size ? at + data[at - 1] : size;
        for (size_t part; stays && at < end; at += part) {
            part = end - at < run->write_size ? end - at : run->write_size;
            stays = tell(run, client, data + at, part);
        }
        if (!(what & DEAF))
            hear(run, client);
        if (!stays || (what & HANGS_UP))
            hang_up(run, client, !(what & UNGREETED));
        for (struct dialogue *woken; !(what & DEAF) && (woken = forum_take_woken(&run->forum));)
            hear(run, woken);
    }
    for (int i = 0; i < CLIENTS; i++)
        dialogue_end(&run->clients[i]);
    require(forum_take_woken(&run->forum) == NULL);
    forum_close(&run->forum);
    require(run->forum.table.used == 0 && run->forum.table.value_count == 0);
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
