#include "place/runtime.h"

#include "config.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/library.h"
#include "util/text.h"

#if HAVE_CUDA_RUNTIME
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#endif

/* Without persistence mode, the first CUDA call takes several seconds. */
enum { RUNTIME_PATIENCE = 20 * SECOND };

int place_print_first_gpu(char *const *libraries)
{
#if HAVE_CUDA_RUNTIME
    __typeof__(cudaDeviceGetPCIBusId) *get_pci;
    char pci[PCI_NAME_MAX] = "";

    /* The asker does not stay to end a helper that is stuck. */
    alarm(RUNTIME_PATIENCE / SECOND);
    for (; *libraries; libraries++) {
        void *library = dlopen(*libraries, RTLD_LAZY | RTLD_LOCAL);
        if (library && library_find_call(library, "cudaDeviceGetPCIBusId", &get_pci) &&
            get_pci(pci, sizeof(pci) - 1, 0) == cudaSuccess)
            return printf("%s\n", pci) < 0 || fflush(stdout) != 0 ? -1 : 0;
    }
#else
    (void)libraries;
#endif
    return -1;
}

/* The PMIx socket is not close-on-exec, and its server must see it close on time. */
static void close_unless_standard(int fd, void *unused)
{
    (void)unused;
    if (fd > STDERR_FILENO)
        fd_close(&fd);
}

/* Runs after fork in a process with threads: async-signal-safe calls only. */
static void become_helper(int output, char *const *argv, char *const *env)
{
    sigset_t none;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    sigemptyset(&none);
    /* The second fork keeps even a stuck helper from being the engine's child. */
    if (fork() == 0 && null >= 0 && dup2(null, STDIN_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(null, STDERR_FILENO) >= 0 &&
        fd_for_each(close_unless_standard, NULL) == 0 && signal(SIGALRM, SIG_DFL) != SIG_ERR &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve("/proc/self/exe", argv, env);
}

/* Gives the pipe on which the answer comes, or -1. */
static int start_helper(const char *entry, const struct strlist *argv,
                        const struct place_request *request)
{
    struct strlist env = {0};
    int ends[2] = {-1, -1};

    strlist_add_all(&env, request->env->items);
    env_set(&env, "CUDA_VISIBLE_DEVICES", entry);
    if (!env_get(&env, "CUDA_DEVICE_ORDER"))
        env_set(&env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    pid_t pid = argv->failed || env.failed || pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        become_helper(ends[1], argv->items, env.items);
        _exit(0);
    }
    /* That child only forks, and this thread takes no signals. */
    if (pid > 0)
        (void)waitpid(pid, NULL, 0);
    fd_close(&ends[1]);
    strlist_free(&env);
    return ends[0];
}

static const struct gpu *read_answer(struct machine *machine, int answer, int64_t deadline)
{
    char line[PCI_NAME_MAX + 1] = "", pci[PCI_NAME_MAX];
    struct error ignored;

    if (answer < 0 || poll_one(answer, POLLIN, deadline, &ignored) <= 0 ||
        read(answer, line, sizeof(line) - 1) <= 0)
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    return pci_normalize(line, pci) ? machine_find_gpu(machine, pci) : NULL;
}

void runtime_identify_gpus(struct machine *machine, struct visible_gpu **entries, int count,
                           const struct place_request *request)
{
    struct strlist argv = {0};
    int answers[VISIBLE_MAX];
    int64_t deadline = earlier(clock_now() + RUNTIME_PATIENCE, request->deadline);

    /* Without an inventory, an address would say nothing about the place. */
    if (count > VISIBLE_MAX || !machine->gpu_count)
        return;
    strlist_add(&argv, "rankup");
    strlist_add(&argv, PLACE_HELPER_OPTION);
    request->list_cuda_runtimes(request, &argv);
    /* One process for each, since a process sees only one MIG instance. */
    for (int i = 0; i < count; i++)
        answers[i] = start_helper(entries[i]->name, &argv, request);
    for (int i = 0; i < count; i++) {
        entries[i]->gpu = read_answer(machine, answers[i], deadline);
        fd_close(&answers[i]);
    }
    strlist_free(&argv);
}
