#include "proto/watch.h"

#include <signal.h>
#include <stdlib.h>

#include "proto/schema.h"
#include "util/memory.h"

#define OF(member) FIELD(struct message, member)
#define PATH(member) FIELD_PATH(struct message, member)
#define RANGE(member, min, max) FIELD_RANGE(struct message, member, min, max)
/* NOLINTBEGIN(bugprone-macro-parentheses): owner is a member's name */
#define WORDS_OF(owner)                                                                            \
    OF(owner.words.of_stderr), OF(owner.words.of_stdout), OF(owner.words.log_folder),              \
        OF(owner.words.stderr_age), OF(owner.words.stderr_is_stale)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct field envelope[] = {RANGE(rank, 0, INT_MAX), RANGE(attempt, 0, INT_MAX), {0}};

/* clang-format off */
static const struct field liveness_fields[] = {
    OF(liveness.serial), OF(liveness.silent), OF(liveness.raised), OF(liveness.waited),
    OF(liveness.timed_out), OF(liveness.detail), OF(liveness.condition), OF(liveness.stack),
    OF(liveness.inside), RANGE(liveness.snapshot.probe, 0, PROBE_ENDED),
    FIELD_NESTED(struct message, liveness.snapshot, snapshot_fields), WORDS_OF(liveness), {0}};

static const struct message_schema types[MESSAGE_TYPES + 1] = {
    [MESSAGE_HELLO] = {"hello", FIELDS(PATH(folder))},
    [MESSAGE_STARTED] = {"started", FIELDS(OF(pid))},
    [MESSAGE_EXITED] = {"exited", FIELDS(
        RANGE(exit.blame, 0, BLAME_NONE), RANGE(exit.code, 0, 255), RANGE(exit.signal, 0, NSIG - 1),
        OF(exit.memory), OF(exit.age), OF(exit.what), OF(exit.detail), OF(exit.has_words),
        OF(exit.late), OF(exit.aborted), OF(exit.unhandled), OF(exit.waited), OF(exit.of_command),
        WORDS_OF(exit))},
    [MESSAGE_SAVING] = {"saving", FIELDS(OF(checkpoint))},
    [MESSAGE_SLOW_TO_DIE] = {"slow_to_die", NO_FIELDS},
    [MESSAGE_CLEARED] = {"cleared", FIELDS(OF(stuck))},
    [MESSAGE_SIGNALLED] = {"signalled", FIELDS(RANGE(signal, 1, NSIG - 1))},
    [MESSAGE_PASSED_ON] = {"passed_on", FIELDS(RANGE(signal, 1, NSIG - 1))},
    [MESSAGE_LIVENESS] = {"liveness", liveness_fields},
    [MESSAGE_STALLED] = {"stalled", NO_FIELDS},
    [MESSAGE_LAST_WAIT] = {"last_wait", liveness_fields},
    [MESSAGE_WARNING] = {"warning", FIELDS(OF(text))},
    [MESSAGE_LEAVING] = {"leaving", NO_FIELDS},
    [MESSAGE_RANK_LOST] = {"rank_lost", NO_FIELDS},
    [MESSAGE_RECEIPT] = {"receipt", NO_FIELDS},
    [MESSAGE_INQUIRY] = {"inquiry", FIELDS(OF(inquiry.serial), OF(inquiry.examine), OF(inquiry.is_glance))},
    [MESSAGE_FORWARD_SIGNAL] = {"forward_signal", FIELDS(RANGE(signal, 1, NSIG - 1))},
    [MESSAGE_STOP] = {"stop", FIELDS(OF(save_time))},
    [MESSAGE_RESTART] = {"restart", FIELDS(
        OF(restart.nccl_id), OF(restart.nccl_version), PATH(restart.resume))},
    [MESSAGE_DONE] = {"done", FIELDS(RANGE(done.status, 0, 255), RANGE(done.signal, 0, NSIG - 1))},
    [MESSAGE_CUT_OFF] = {"cut_off", FIELDS(OF(text))},
};
/* clang-format on */

json_t *message_pack(const struct message *message)
{
    return json_pack("{sssisiso}", "type", types[message->type].name, "rank", message->rank,
                     "attempt", message->attempt, "body",
                     schema_pack(types[message->type].fields, message));
}

int message_parse(json_t *json, struct message *message, struct error *err)
{
    int type = schema_type_of(types, json, err);

    if (type < 0)
        return -1;
    *message = (struct message){.type = type, .storage = json};
    if (schema_parse(envelope, json, message, err) < 0)
        return -1;
    return schema_parse(types[type].fields, json_object_get(json, "body"), message, err);
}

struct message *message_keep(const struct message *message)
{
    struct message *kept = allocate(1, sizeof(*kept));

    *kept = *message;
    json_incref(kept->storage);
    return kept;
}

void message_release(struct message *kept)
{
    if (kept)
        json_decref(kept->storage);
    free(kept);
}
