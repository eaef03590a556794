#include "failover/writer.h"

#include <stdlib.h>
#include <string.h>

#include "proto/failover.h"
#include "report/report_file.h"
#include "util/file.h"

static int write_in_child(void *argument, int fd)
{
    const struct writer *writer = argument;
    struct error err;

    if (report_write_file(writer->path, writer->writing, &err) == 0)
        return 0;
    (void)fd_write_all(fd, err.text, strlen(err.text));
    return 1;
}

static void read_child(void *context);

static void write_next(struct writer *writer)
{
    json_decref(writer->writing);
    writer->writing = writer->next;
    writer->next = NULL;
    if (writer->writing &&
        task_start(&writer->task, write_in_child, writer, &writer->problem) == 0) {
        writer->trigger = (struct trigger){.call = read_child, .context = writer};
        trigger_on_input(&writer->trigger, writer->task.fd);
        return;
    }
    json_decref(writer->writing);
    writer->writing = NULL;
    conns_send_all(
        &writer->senders,
        failover_pack((struct failover_message){
            FAILOVER_RECEIPT, .text = writer->problem.status ? writer->problem.text : NULL}));
    conns_close(&writer->senders);
}

static void read_child(void *context)
{
    struct writer *writer = context;

    if (!trigger_read_task(&writer->trigger, &writer->task))
        return;
    writer->problem.status = 0;
    if (task_finish(&writer->task) != 0)
        error_set(&writer->problem, STATUS_FAILED, "%s",
                  writer->task.output.length ? writer->task.output.data
                                             : "the report's writer died");
    write_next(writer);
}

static void start_later(void *writer)
{
    write_next(writer);
}

void writer_write(struct writer *writer, json_t *report, struct conn *sender)
{
    bool was_busy = writer_is_busy(writer);

    writer->senders.is_paused = true;
    if (sender)
        conns_adopt(&writer->senders, sender);
    json_decref(writer->next);
    writer->next = report;
    /* Not here, where the sender's connection may be in its handler, and must not be closed. */
    if (!was_busy) {
        writer->trigger = (struct trigger){.call = start_later, .context = writer};
        trigger_at(&writer->trigger, 0);
    }
}

bool writer_is_busy(const struct writer *writer)
{
    return writer->writing || writer->next;
}

void writer_close(struct writer *writer)
{
    trigger_cancel(&writer->trigger);
    task_cancel(&writer->task);
    conns_close(&writer->senders);
    json_decref(writer->writing);
    json_decref(writer->next);
    free(writer->path);
}
