#include "place/task.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "place/driver.h"
#include "place/kernel.h"

/* NCCL registers buffers of hundreds of megabytes with the NIC. */
#define MEMLOCK_ENOUGH ((rlim_t)1 << 30)

/* slurmd turns most requests, and no request at all, into mask_cpu. These stay recognisable. */
static bool user_chose_mask(const struct strlist *env)
{
    static const char *const chosen[] = {"none", "map_cpu", "rank", "map_ldom", "mask_ldom"};
    const char *type = env_get(env, "SLURM_CPU_BIND_TYPE");

    for (size_t i = 0; type && i < COUNT_OF(chosen); i++) {
        if (starts_with(type, chosen[i]))
            return true;
    }
    return false;
}

static void add_variable(json_t *description, const struct strlist *env, const char *name)
{
    char printable[4 * ERROR_TEXT_MAX];
    const char *value = env_get(env, name);
    size_t length = 0;

    if (!value)
        return;
    /* Tabs and line ends count as spaces, not as something to escape. */
    char spaced[sizeof(printable)];
    for (; value[length] && length + 1 < sizeof(spaced); length++)
        spaced[length] = (char)(strchr("\t\r\n", value[length]) ? ' ' : value[length]);
    spaced[length] = '\0';
    copy_printable(printable, sizeof(printable), spaced);
    (void)json_object_set_new(description, name, json_string(printable));
}

json_t *place_describe_task(const struct strlist *env, bool slurm_task, struct error *err)
{
    struct rlimit memlock;
    struct text files = {0};
    char *cpus = kernel_get_cpus(err);

    if (!cpus)
        return NULL;
    driver_list_device_files("", &files);
    json_t *description =
        json_pack("{sssssosisbsbsb}", "cpus", cpus, "device_files", files.data, "amd_gpus",
                  driver_list_amd_gpus(""), "step_gpus",
                  slurm_task ? (int)env_number(env, "SLURM_GPUS_ON_NODE") : 0, "user_cpus",
                  slurm_task && user_chose_mask(env), "user_memory", kernel_has_memory_policy(),
                  "low_memlock",
                  getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_max < MEMLOCK_ENOUGH);
    add_variable(description, env, "CUDA_VISIBLE_DEVICES");
    add_variable(description, env, "ROCR_VISIBLE_DEVICES");
    add_variable(description, env, "HIP_VISIBLE_DEVICES");
    add_variable(description, env, "CUDA_DEVICE_ORDER");
    text_free(&files);
    free(cpus);
    return description;
}

int task_unpack(const json_t *description, struct task *task, struct error *err)
{
    json_error_t problem;

    *task = (struct task){0};
    if (json_unpack_ex((json_t *)description, &problem, 0, "{sss?ss?ss?ss?ss?ss?is?bs?bs?b}",
                       "cpus", &task->cpus, "device_files", &task->device_files,
                       "CUDA_VISIBLE_DEVICES", &task->cuda_visible, "ROCR_VISIBLE_DEVICES",
                       &task->rocr_visible, "HIP_VISIBLE_DEVICES", &task->hip_visible,
                       "CUDA_DEVICE_ORDER", &task->cuda_order, "step_gpus", &task->step_gpus,
                       "user_cpus", &task->user_cpus, "user_memory", &task->user_memory,
                       "low_memlock", &task->low_memlock) < 0)
        return fail(err, "a rank's description of itself makes no sense: %s", problem.text);
    return 0;
}
