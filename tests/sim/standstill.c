#include "standstill.h"

#include <stdlib.h>

#include "util/memory.h"

struct standstill standstill_open(int size)
{
    static const struct rank_place place = {.host = "h"};
    struct standstill standstill = {
        {.ranks = allocate((size_t)size, sizeof(struct rank_record)), .size = size},
        allocate((size_t)size, sizeof(struct liveness)),
        allocate((size_t)size, sizeof(struct liveness *))};

    for (int rank = 0; rank < size; rank++) {
        standstill.job.ranks[rank] =
            (struct rank_record){.place = &place, .stage = RANK_RUNNING, .blame = BLAME_TOLD};
        standstill.livenesses[rank] = (struct liveness){
            .stack = "data.py:88 in load_batch\ntrain.py:41 in main",
            .snapshot = {PROBE_ANSWERED, .entered = json_object(), .pending = json_array(),
                         .finished = json_array(), .is_complete = true}};
        standstill.answers[rank] = &standstill.livenesses[rank];
    }
    return standstill;
}

void standstill_close(struct standstill *standstill)
{
    for (int rank = 0; rank < standstill->job.size; rank++) {
        json_decref(standstill->livenesses[rank].snapshot.entered);
        json_decref(standstill->livenesses[rank].snapshot.pending);
        json_decref(standstill->livenesses[rank].snapshot.finished);
    }
    free(standstill->job.ranks);
    free(standstill->livenesses);
    free(standstill->answers);
}

static void record(struct standstill *standstill, int rank, struct operation operation,
                   json_t *list)
{
    char everyone[32];

    (void)format_into(everyone, sizeof(everyone), "0 %d 1", standstill->job.size - 1);
    operation.group = operation.group ? operation.group : "gloo:0";
    operation.members = operation.members ? operation.members : everyone;
    operation.label = operation.label ? operation.label : "";
    operation.shape = operation.shape ? operation.shape : "";
    (void)json_array_append_new(list, schema_pack(operation_fields, &operation));
    if (!operation.is_transfer)
        (void)json_object_set_new(standstill->livenesses[rank].snapshot.entered, operation.group,
                                  json_integer(operation.number));
}

void standstill_wait(struct standstill *standstill, int rank, struct operation operation)
{
    struct liveness *liveness = &standstill->livenesses[rank];

    record(standstill, rank, operation, liveness->snapshot.pending);
    liveness->snapshot.waited = MINUTE;
    liveness->stack = "train.py:44 in main";
}

void standstill_finish(struct standstill *standstill, int rank, struct operation operation)
{
    record(standstill, rank, operation, standstill->livenesses[rank].snapshot.finished);
}

struct group {
    int first, last, step;
};

static struct group group_of(int call, int rank, int tensor_size, int size)
{
    int within = rank % tensor_size;

    return call % 2 ? (struct group){within, size - tensor_size + within, tensor_size}
                    : (struct group){rank - within, rank - within + tensor_size - 1, 1};
}

void standstill_train(struct standstill *standstill, int tensor_size, const int *stuck_after)
{
    int size = standstill->job.size, moving = size;
    bool *has_stopped = allocate((size_t)size, sizeof(bool));
    char name[32], members[64];

    for (int call = 0; moving; call++) {
        for (int first = 0; first < size; first++) {
            const struct group group = group_of(call, first, tensor_size, size);
            bool is_whole = true;
            for (int rank = first; first == group.first && rank <= group.last; rank += group.step) {
                moving -= !has_stopped[rank] && stuck_after[rank] == call;
                has_stopped[rank] |= stuck_after[rank] == call;
                is_whole &= !has_stopped[rank];
            }
            (void)format_into(name, sizeof(name), "gloo:%d", 2 * first + call % 2 + 1);
            (void)format_into(members, sizeof(members), "%d %d %d", first, group.last, group.step);
            const struct operation operation = {name, name + 5, members, "all_reduce",
                                                .number = call / 2 + 1};
            for (int rank = first; first == group.first && rank <= group.last; rank += group.step) {
                if (has_stopped[rank])
                    continue;
                (is_whole ? standstill_finish : standstill_wait)(standstill, rank, operation);
                has_stopped[rank] = !is_whole;
                moving -= !is_whole;
            }
        }
    }
    free(has_stopped);
}
