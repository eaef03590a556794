/* Linked with fork and kill wrapped, so that a failed fork can be shown, and harms nothing. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "proc/task.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
pid_t __wrap_fork(void);
int __wrap_kill(pid_t pid, int number);

static int kills;

/* It keeps the caller's pipe from hanging up, as another child's copy would. */
pid_t __wrap_fork(void)
{
    for (int fd = 3; fd < 100; fd++)
        (void)fcntl(fd, F_DUPFD_CLOEXEC, 100);
    errno = EAGAIN;
    return -1;
}

int __wrap_kill(pid_t pid, int number)
{
    (void)pid;
    (void)number;
    kills++;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TEST(a_task_that_could_not_be_forked_is_not_signalled)
{
    struct task task = TASK_NONE;
    struct error err;

    assert_int_equal(task_start(&task, NULL, NULL, &err), -1);
    assert_int_equal(task_start(&task, NULL, NULL, &err), -1);
    task_cancel(&task);
    assert_int_equal(kills, 0);
    assert_contains(err.text, "check ulimit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_that_could_not_be_forked_is_not_signalled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
