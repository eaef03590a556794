#include "place/place.h"

#include "place/adapters.h"
#include "place/driver.h"
#include "place/machine.h"
#include "place/plan.h"
#include "place/runtime.h"

static struct machine *load_for(const struct place_request *request, const json_t *tasks,
                                struct error *err)
{
    const char *file = request->options->topology;
    struct machine *machine = machine_load(file, err);

    if (!machine || (file && request->offline))
        return machine;
    adapters_list(machine, "");
    if (driver_describe_gpus(machine, "", tasks, !file, err) == 0)
        return machine;
    machine_free(machine);
    return NULL;
}

json_t *place_plan_node(const struct place_request *request, const json_t *tasks, struct error *err)
{
    struct machine *machine = load_for(request, tasks, err);
    identify_gpus *identify = request->offline ? NULL : runtime_identify_gpus;
    json_t *plan = machine ? plan_make(machine, request, tasks, identify, err) : NULL;

    machine_free(machine);
    return plan;
}

int place_count_gpus(const struct place_request *request, struct error *err)
{
    json_t *description = place_describe_task(request->env, false, err);
    json_t *tasks = description ? json_pack("[o]", description) : NULL;
    struct machine *machine = tasks ? load_for(request, tasks, err) : NULL;
    struct strlist reported_later = {0};
    struct visible visible;
    struct task task;
    int result = machine ? task_unpack(description, &task, err) : -1;

    if (result == 0) {
        if (request->offline)
            task.device_files = NULL;
        result =
            visible_read(machine, &task, &visible, &reported_later, err) < 0 ? -1 : visible.count;
    }
    strlist_free(&reported_later);
    json_decref(tasks);
    machine_free(machine);
    return result;
}
