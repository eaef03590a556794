#include "place/place.h"

#include "config.h"

#include <stdio.h>
#include <stdlib.h>

#include "place/adapters.h"
#include "place/driver.h"
#include "place/machine.h"
#include "place/plan.h"
#include "place/runtime.h"
#include "util/library.h"
#include "util/memory.h"

#define UNUSED_PLUGINS                                                                             \
    "hwloc_cuda,hwloc_nvml,hwloc_opencl,hwloc_rsmi,hwloc_levelzero,hwloc_gl,hwloc_pci"

void place_prepare_process(const struct place_options *options)
{
    /* With any of these, hwloc would describe another machine, or a part of this one. */
    static const char *const sources[] = {"HWLOC_XMLFILE",    "HWLOC_SYNTHETIC",  "HWLOC_FSROOT",
                                          "HWLOC_CPUID_PATH", "HWLOC_COMPONENTS", "HWLOC_ALLOW",
                                          "HWLOC_THISSYSTEM"};

    /* libxml2 brings ICU and libstdc++, which take longer to load than all the rest of a start. */
    must_succeed(setenv("HWLOC_PLUGINS_BLACKLIST",
                        options->topology ? UNUSED_PLUGINS : UNUSED_PLUGINS ",hwloc_xml_libxml",
                        1));
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        (void)unsetenv(sources[i]);
}

int place_print_first_gpu(char *const *libraries)
{
    int (*get_pci)(char *address, int size, int device);
    char pci[PCI_NAME_MAX] = "";

    for (; HAVE_CUDA_RUNTIME && *libraries; libraries++) {
        void *library = dlopen(*libraries, RTLD_LAZY | RTLD_LOCAL);
        if (library && library_find_call(library, "cudaDeviceGetPCIBusId", &get_pci) &&
            get_pci(pci, sizeof(pci) - 1, 0) == 0)
            return printf("%s\n", pci) < 0 || fflush(stdout) != 0 ? -1 : 0;
    }
    return -1;
}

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
