/* Times the diagnosis of a simulated job, beside the parsing of the answers that it is made from.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../tests/sim/standstill.h"
#include "util/json.h"
#include "util/memory.h"

static int64_t time_parsing(const struct standstill *job)
{
    struct strlist texts = {0};
    struct message message;
    struct error err;

    for (int rank = 0; rank < job->job.size; rank++) {
        json_t *json =
            message_pack(&(struct message){MESSAGE_LIVENESS, .liveness = *job->answers[rank]});
        char *text = json_dumps(json, JSON_COMPACT);
        strlist_add(&texts, "%s", text);
        free(text);
        json_decref(json);
    }
    int64_t began = clock_now();
    for (size_t i = 0; i < texts.count; i++) {
        json_t *json = json_loads(texts.items[i], 0, NULL);
        must_succeed(message_parse(json, &message, &err));
        json_decref(json);
    }
    int64_t took = clock_now() - began;
    strlist_free(&texts);
    return took;
}

int main(void)
{
    enum { SIZE = 16384, STUCK = 12345 };
    static int stuck_after[SIZE];
    struct standstill job = standstill_open(SIZE);
    struct diagnosis diagnosis;

    memset(stuck_after, -1, sizeof(stuck_after));
    stuck_after[STUCK] = 2;
    standstill_train(&job, 8, stuck_after);
    int64_t began = clock_now();
    diagnosis_make(&job.job, job.answers, &diagnosis);
    json_t *packed = diagnosis_pack(&diagnosis);
    int64_t took = clock_now() - began;
    printf("\nthe diagnosis of %d ranks in tensor and data groups, with its text and JSON\n"
           "  %lld ms; parsing their answers takes %lld ms\n%s\n",
           SIZE, (long long)took, (long long)time_parsing(&job), string_in(packed, "message"));
    int status = diagnosis.culprit != STUCK;
    json_decref(packed);
    diagnosis_free(&diagnosis);
    standstill_close(&job);
    return status;
}
