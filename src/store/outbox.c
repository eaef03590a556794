#include "store/outbox.h"

#include <stdlib.h>

#include "util/memory.h"

enum { WORTH_SHARING = 512 };

struct insert {
    size_t position; /* in the outbox's text */
    struct value *value;
    size_t sent;
    STAILQ_ENTRY(insert) in_outbox;
};

void outbox_add(struct outbox *outbox, struct bytes bytes)
{
    text_add_bytes(&outbox->text, bytes.data, bytes.length);
    outbox->length += bytes.length;
}

void outbox_add_byte(struct outbox *outbox, char byte)
{
    outbox_add(outbox, (struct bytes){&byte, 1});
}

void outbox_add_number(struct outbox *outbox, uint64_t number)
{
    outbox_add(outbox, (struct bytes){(const char *)&number, sizeof(number)});
}

void outbox_add_string(struct outbox *outbox, struct bytes bytes)
{
    outbox_add_number(outbox, bytes.length);
    outbox_add(outbox, bytes);
}

void outbox_add_value(struct outbox *outbox, struct value *value)
{
    if (!value || value->length < WORTH_SHARING) {
        outbox_add_string(outbox,
                          (struct bytes){value ? value->data : "", value ? value->length : 0});
        return;
    }
    outbox_add_number(outbox, value->length);
    struct insert *insert = allocate(1, sizeof(*insert));
    *insert = (struct insert){.position = outbox->text.length, .value = value};
    value->holders++;
    if (outbox->insert_count++ == 0)
        STAILQ_INIT(&outbox->inserts);
    STAILQ_INSERT_TAIL(&outbox->inserts, insert, in_outbox);
    outbox->length += value->length;
}

size_t outbox_peek(const struct outbox *outbox, struct iovec *pieces, size_t count)
{
    struct insert *insert = STAILQ_FIRST(&outbox->inserts);
    size_t position = outbox->text_sent, used = 0;

    while (used < count && (insert || position < outbox->text.length)) {
        size_t end = insert ? insert->position : outbox->text.length;
        if (insert && position == end) {
            pieces[used++] = (struct iovec){insert->value->data + insert->sent,
                                            insert->value->length - insert->sent};
            insert = STAILQ_NEXT(insert, in_outbox);
        } else {
            pieces[used++] = (struct iovec){outbox->text.data + position, end - position};
            position = end;
        }
    }
    return used;
}

static void remove_first_insert(struct outbox *outbox)
{
    struct insert *insert = STAILQ_FIRST(&outbox->inserts);

    STAILQ_REMOVE_HEAD(&outbox->inserts, in_outbox);
    outbox->insert_count--;
    value_release(insert->value);
    free(insert);
}

void outbox_drop(struct outbox *outbox, size_t sent)
{
    struct iovec piece;

    outbox->length -= sent;
    while (outbox->length && sent && outbox_peek(outbox, &piece, 1)) {
        struct insert *insert = STAILQ_FIRST(&outbox->inserts);
        size_t part = sent < piece.iov_len ? sent : piece.iov_len;
        sent -= part;
        if (!insert || outbox->text_sent < insert->position)
            outbox->text_sent += part;
        else if (part < piece.iov_len)
            insert->sent += part;
        else
            remove_first_insert(outbox);
    }
    if (!outbox->length)
        outbox_free(outbox);
}

size_t outbox_memory(const struct outbox *outbox)
{
    return outbox->text.length + outbox->insert_count * sizeof(struct insert);
}

void outbox_free(struct outbox *outbox)
{
    while (outbox->insert_count)
        remove_first_insert(outbox);
    text_free(&outbox->text);
    *outbox = (struct outbox){0};
}
