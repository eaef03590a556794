/* A test double of pyxis: a second plugin with a --container-image option, which marks each task.
 */
#include <stddef.h>
#include <sys/types.h>

#include <slurm/spank.h>

SPANK_PLUGIN(pyxis, 1)

static struct spank_option option = {"container-image", "IMAGE", "a test double", 1, 0, NULL};

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    (void)count;
    (void)arguments;
    return spank_option_register(spank, &option) == ESPANK_SUCCESS ? 0 : -1;
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    (void)count;
    (void)arguments;
    return spank_setenv(spank, "NEIGHBOUR", "ran", 1) == ESPANK_SUCCESS ? 0 : -1;
}
