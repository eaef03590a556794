#include "place/runtime.h"

#include <string.h>

#include "proc/helper.h"
#include "util/text.h"

/* Gives the pipe on which the answer comes, or -1. */
static int start_helper(const char *entry, const struct strlist *argv,
                        const struct place_request *request)
{
    struct strlist env = {0};

    strlist_add_all(&env, request->env->items);
    env_set(&env, "CUDA_VISIBLE_DEVICES", entry);
    if (!env_get(&env, "CUDA_DEVICE_ORDER"))
        env_set(&env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    int answer = helper_start(argv, &env);
    strlist_free(&env);
    return answer;
}

static const struct gpu *read_answer(struct machine *machine, int answer, int64_t deadline)
{
    char line[PCI_NAME_MAX + 1], pci[PCI_NAME_MAX];

    if (!helper_finish(answer, line, sizeof(line), deadline))
        return NULL;
    return pci_normalize(line, pci) ? machine_find_gpu(machine, pci) : NULL;
}

void runtime_identify_gpus(struct machine *machine, struct visible_gpu **entries, int count,
                           const struct place_request *request)
{
    struct strlist argv = {0};
    struct {
        const char *name;
        int answer;
    } questions[VISIBLE_MAX];
    int asked = 0;
    int64_t deadline = earlier(clock_now() + HELPER_TIMEOUT, request->deadline);

    /* Without an inventory, an address would say nothing about the place. */
    if (!machine->gpu_count)
        return;
    strlist_add(&argv, "rankup");
    strlist_add(&argv, PLACE_HELPER_OPTION);
    request->list_cuda_runtimes(request, &argv);
    /* One process for each name, since a process may see only one MIG instance. */
    for (int i = 0; i < count && asked < VISIBLE_MAX; i++) {
        int known = 0;
        while (known < asked && strcmp(questions[known].name, entries[i]->name) != 0)
            known++;
        if (known < asked)
            continue;
        questions[asked].name = entries[i]->name;
        questions[asked++].answer = start_helper(entries[i]->name, &argv, request);
    }
    for (int question = 0; question < asked; question++) {
        const struct gpu *gpu = read_answer(machine, questions[question].answer, deadline);
        for (int i = 0; i < count; i++) {
            if (strcmp(questions[question].name, entries[i]->name) == 0)
                entries[i]->gpu = gpu;
        }
    }
    strlist_free(&argv);
}
