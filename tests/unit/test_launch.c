#include "unit.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/ancestry.h"
#include "bootstrap/backends.h"
#include "bootstrap/pmix_backend.h"
#include "bootstrap/prompt.h"
#include "engine/launchers.h"
#include "proc/process.h"
#include "util/clock.h"

#define STEP "SLURM_JOB_ID=7", "SLURM_STEP_ID=2", "SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS=4"

static struct launch launch;
static struct error err;

/* Detects the launcher, and gives launch_check's verdict on a plain command. */
static int detect(char *const *variables)
{
    struct strlist env = list_of(variables);
    struct options options;

    options_init(&options);
    options.command = WORDS("python", "a b.py");
    launch_detect(&launch, &env, "here", env_get(&env, "IN_BATCH_STEP") != NULL);
    int result = launch_check(&launch, &options, &err);
    strlist_free(&env);
    return result;
}

TEST(a_step_with_pmix_is_one_job)
{
    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=slurm.pmix.7.2", "PMIX_RANK=1",
                                  "SLURM_GTIDS=1,3,5", "SLURMD_NODENAME=n2")),
                     0);
    assert_true(launch.has_pmix);
    assert_int_equal(launch.tasks, 4);
    assert_int_equal(launch.local_tasks, 3);
    assert_string_equal(launch.host, "n2");
}

TEST(the_backend_follows_from_the_launch)
{
    static struct identity alone, on_node;

    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=slurm.pmix.7.2", "PMIX_RANK=1",
                                  "SLURM_GTIDS=0,1,2", "SLURM_LOCALID=1")),
                     0);
    assert_ptr_equal(backends_choose(&launch, false), &backend_pmix);
    assert_int_equal(backends_choose(&launch, true)->join(&launch, NULL, NULL, &on_node, &err), 0);
    assert_int_equal(on_node.rank, 1);
    assert_int_equal(on_node.size, 3);

    assert_int_equal(detect(WORDS("A=1")), 0);
    assert_int_equal(backends_choose(&launch, false)->join(&launch, NULL, NULL, &alone, &err), 0);
    assert_int_equal(alone.size, 1);
    assert_string_equal(alone.host, "here");
    assert_false(alone.can_abort);
}

TEST(several_tasks_without_their_own_pmix_are_refused)
{
    assert_int_equal(detect(WORDS(STEP)), -1);
    assert_contains(err.text, "srun --mpi=pmix -K rankup python 'a b.py'");
    assert_int_equal(detect(WORDS(STEP, "PMI_SIZE=4", "PMI_RANK=1")), -1);
    assert_contains(err.text, "--mpi=pmix");
    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=slurm.pmix.7.0", "PMIX_RANK=1")), -1);
    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=slurm.pmix.7.2", "PMIX_RANK=0")), -1);
    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=slurm.pmix.6.2", "PMIX_RANK=1")), -1);
    assert_int_equal(detect(WORDS("PMI_SIZE=2", "PMI_RANK=0")), -1);
    assert_contains(err.text, "started 2 tasks without PMIx");
}

TEST(batch_and_interactive_steps_are_no_launcher)
{
    assert_int_equal(detect(WORDS(STEP, "PMI_SIZE=4", "IN_BATCH_STEP=1")), 0);
    assert_int_equal(launch.launcher, LAUNCHER_NONE);
    assert_int_equal(detect(WORDS("SLURM_JOB_ID=7", "SLURM_PROCID=0", "SLURM_NTASKS=8",
                                  "PMIX_NAMESPACE=slurm.pmix.3.0", "PMIX_RANK=0")),
                     0);
    assert_int_equal(launch.launcher, LAUNCHER_NONE);
    assert_int_equal(detect(WORDS("SLURM_STEP_ID=4294967290", "SLURM_PROCID=0", "SLURM_NTASKS=8")),
                     0);
    assert_int_equal(launch.launcher, LAUNCHER_NONE);
}

TEST(an_inner_launcher_outranks_the_step_around_it)
{
    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=1234", "PMIX_RANK=5")), 0);
    assert_int_equal(launch.launcher, LAUNCHER_OTHER);
    assert_int_equal(launch.rank, 5);
    assert_int_equal(detect(WORDS(STEP, "PMIX_NAMESPACE=rankup.3.ab", "PMIX_RANK=2")), 0);
    assert_int_equal(launch.launcher, LAUNCHER_RANKUP);
    assert_int_equal(launch.tasks, 3);
}

#define PMIX_OF_STEP "PMIX_NAMESPACE=slurm.pmix.7.2", "PMIX_RANK=1"

TEST(only_the_engine_of_this_very_task_is_nested)
{
    struct strlist env = list_of(WORDS(STEP, PMIX_OF_STEP, "RANKUP_CPUS=0-3"));

    launch_detect(&launch, &env, "here", false);
    assert_false(launch.nested);
    launch_mark_engine(&launch, &env);
    env_set(&env, "RANKUP_CPUS", NULL);
    launch_detect(&launch, &env, "here", false);
    assert_true(launch.nested);
    env_set(&env, "SLURM_STEP_ID", "3");
    env_set(&env, "PMIX_NAMESPACE", "slurm.pmix.7.3");
    launch_detect(&launch, &env, "here", false);
    assert_true(launch.has_pmix);
    assert_false(launch.nested);
    strlist_free(&env);
}

/* Gives the number of notes. */
static size_t settle(char *const *variables, enum origin origin, int local_ranks)
{
    struct strlist notes = {0};

    (void)detect(variables);
    launch_settle(&launch, &(struct ancestry){.origin = origin},
                  &(struct options){.local_ranks = local_ranks}, &notes);
    size_t count = notes.count;
    strlist_free(&notes);
    return count;
}

TEST(a_typed_command_is_no_task_of_the_step)
{
    assert_int_equal(settle(WORDS(STEP, PMIX_OF_STEP), ORIGIN_TYPED, 2), 0);
    assert_false(launch.has_pmix || launch_has_several(&launch));
    assert_int_equal(settle(WORDS(STEP, PMIX_OF_STEP), ORIGIN_TYPED, 0), 1);
    assert_false(launch.has_pmix || launch_has_several(&launch));
    assert_int_equal(settle(WORDS("PMIX_NAMESPACE=1234", "PMIX_RANK=5"), ORIGIN_TYPED, 0), 0);
    assert_true(launch.has_pmix && !launch.may_abort);
    assert_int_equal(settle(WORDS(STEP, PMIX_OF_STEP), ORIGIN_STRAY, 0), 0);
    assert_true(launch.has_pmix && !launch.may_abort);
    assert_int_equal(settle(WORDS(STEP, PMIX_OF_STEP), ORIGIN_TASK, 2), 0);
    assert_true(launch.may_abort && launch_has_several(&launch));
}

TEST(a_shell_with_a_prompt_is_told_from_one_with_a_script)
{
    assert_true(prompt_is_shown_by(WORDS("-bash")));
    assert_true(prompt_is_shown_by(WORDS("/bin/zsh", "-l", "-i")));
    assert_true(prompt_is_shown_by(WORDS("bash", "--rcfile", "rc", "-o", "vi")));
    assert_true(prompt_is_shown_by(WORDS("python3.11")));
    assert_true(prompt_is_shown_by(WORDS("/venv/bin/python", "/venv/bin/ipython")));
    assert_false(prompt_is_shown_by(WORDS("bash", "-lc", "rankup -n 2 true")));
    assert_false(prompt_is_shown_by(WORDS("/bin/bash", "-e", "./job.sh")));
    assert_false(prompt_is_shown_by(WORDS("python", "-mtrain")));
    assert_false(prompt_is_shown_by(WORDS("python", "-umtrain")));
    assert_false(prompt_is_shown_by(WORDS("python", "-cbreakpoint()")));
    assert_false(prompt_is_shown_by(WORDS("./train.sh")));
    assert_false(prompt_is_shown_by(WORDS("./python-trainer")));
    assert_false(prompt_is_shown_by(WORDS("")));
}

TEST(a_cgroup_shows_a_numbered_step)
{
    assert_true(
        ancestry_cgroup_is_step("0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_1\n"));
    assert_true(ancestry_cgroup_is_step("5:pids:/\n4:freezer:/slurm/uid_5/job_7/step_12\n"));
    assert_false(
        ancestry_cgroup_is_step("0::/system.slice/slurmstepd.scope/job_7/step_batch/user\n"));
    assert_false(ancestry_cgroup_is_step("4:freezer:/slurm/uid_5/job_7/step_4294967294\n"));
    assert_false(ancestry_cgroup_is_step("0::/ci/step_3\n"));
}

static void *fork_two_generations(void *ends)
{
    const int *fds = ends;
    char byte;

    if (fork() == 0) {
        (void)close(fds[0]);
        if (fork() == 0)
            (void)!write(fds[1], "", 1);
        _exit(read(fds[1], &byte, 1) != 0);
    }
    /* The child is this thread's only while it lives. */
    (void)!read(fds[1], &byte, 1);
    return NULL;
}

TEST(descendants_include_those_of_any_thread)
{
    pthread_t thread;
    int ends[2], count;
    char byte;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(pthread_create(&thread, NULL, fork_two_generations, ends), 0);
    assert_int_equal(poll_one(ends[0], POLLIN, clock_now() + MINUTE, &err), 1);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    struct process *all = process_list_descendants(&count);
    (void)close(ends[0]);
    assert_int_equal(pthread_join(thread, NULL), 0);
    (void)close(ends[1]);
    assert_int_equal(count, 2);
    assert_int_equal(all[0].parent, getpid());
    assert_int_equal(all[1].parent, all[0].pid);
    free(all);
}

static bool is_launcher(char *const *command)
{
    return launchers_per_node(&(struct options){.command = command});
}

TEST(launchers_are_recognised_in_every_spelling)
{
    assert_true(is_launcher(WORDS("/venv/bin/torchrun", "x.py")));
    assert_true(is_launcher(WORDS("python3.11", "-u", "-m", "torch.distributed.run")));
    assert_true(is_launcher(WORDS("python", "-W", "ignore", "-um", "torch.distributed.launch")));
    assert_true(is_launcher(WORDS("python", "-mtorch.distributed.run")));
    assert_true(is_launcher(WORDS("python", "/venv/bin/torchrun")));
    assert_true(is_launcher(WORDS("accelerate", "launch")));
    assert_true(is_launcher(WORDS("deepspeed")));
    assert_false(is_launcher(WORDS("accelerate", "env")));
    assert_false(is_launcher(WORDS("accelerate")));
    assert_false(is_launcher(WORDS("python", "train.py", "-m", "torch.distributed.run")));
    assert_false(is_launcher(WORDS("python", "-c", "torchrun")));
    assert_false(is_launcher(WORDS("python", "-m")));
    assert_false(is_launcher(WORDS("echo", "torchrun")));
}

TEST(a_launcher_that_knows_no_peers_draws_a_warning)
{
    struct strlist env = {0}, warnings = {0};

    launchers_warn_if_unlinked(
        &(struct options){.command = WORDS("torchrun", "--nnodes=2", "x.py")}, &env, 2, &warnings);
    launchers_warn_if_unlinked(&(struct options){.command = WORDS("torchrun", "x.py")}, &env, 1,
                               &warnings);
    assert_int_equal(warnings.count, 0);
    launchers_warn_if_unlinked(&(struct options){.command = WORDS("torchrun", "x.py", "--config")},
                               &env, 2, &warnings);
    assert_int_equal(warnings.count, 1);
    assert_contains(warnings.items[0], "--nnodes %{nodes}");
    strlist_free(&warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_with_pmix_is_one_job),
        cmocka_unit_test(the_backend_follows_from_the_launch),
        cmocka_unit_test(several_tasks_without_their_own_pmix_are_refused),
        cmocka_unit_test(batch_and_interactive_steps_are_no_launcher),
        cmocka_unit_test(an_inner_launcher_outranks_the_step_around_it),
        cmocka_unit_test(only_the_engine_of_this_very_task_is_nested),
        cmocka_unit_test(a_typed_command_is_no_task_of_the_step),
        cmocka_unit_test(a_shell_with_a_prompt_is_told_from_one_with_a_script),
        cmocka_unit_test(a_cgroup_shows_a_numbered_step),
        cmocka_unit_test(descendants_include_those_of_any_thread),
        cmocka_unit_test(launchers_are_recognised_in_every_spelling),
        cmocka_unit_test(a_launcher_that_knows_no_peers_draws_a_warning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
