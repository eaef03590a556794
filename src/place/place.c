#include "place/place.h"

#include "place/driver.h"
#include "place/machine.h"
#include "place/plan.h"
#include "place/runtime.h"

static struct machine *load_for(const struct place_request *request, struct error *err)
{
    const char *file = request->options->topology;
    struct machine *machine = machine_load(file, err);

    if (machine && !(file && request->offline))
        driver_describe_gpus(machine, "", !file);
    return machine;
}

json_t *place_plan_node(const struct place_request *request, const json_t *tasks, struct error *err)
{
    struct machine *machine = load_for(request, err);
    identify_gpus *identify = request->offline ? NULL : runtime_identify_gpus;
    json_t *plan = machine ? plan_make(machine, request, tasks, identify, err) : NULL;

    machine_free(machine);
    return plan;
}

int place_count_gpus(const struct place_request *request, struct error *err)
{
    struct machine *machine = load_for(request, err);
    json_t *description = machine ? place_describe_task(request->env, false, err) : NULL;
    struct strlist told_later = {0};
    struct visible visible = {.count = -1};
    struct task task;

    if (description && task_unpack(description, &task, err) == 0) {
        if (request->offline)
            task.device_files = NULL;
        visible_read(machine, &task, &visible, &told_later);
    }
    strlist_free(&told_later);
    json_decref(description);
    machine_free(machine);
    return visible.count;
}
