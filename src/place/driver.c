#include "place/driver.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"
#include "util/number.h"

enum { DRIVER_FILE_MAX = 1 << 16, VALUE_MAX = UUID_MAX };

struct inventory {
    struct machine *machine;
    bool authoritative;
    bool overflowed;
    bool listed[GPUS_MAX];
    bool answered[VENDORS]; /* the driver lists some GPU of the machine */
};

static size_t find_files(const char *root, const char *pattern, glob_t *found)
{
    char path[PATH_MAX];

    *found = (glob_t){0};
    if (!format_into(path, sizeof(path), "%s%s", root, pattern) || glob(path, 0, NULL, found) != 0)
        return 0;
    return found->gl_pathc;
}

/* The rest of the line that starts with name, without the white space before it. */
static const char *value_of(const char *contents, const char *name, char value[VALUE_MAX])
{
    value[0] = '\0';
    for (const char *line = contents; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!starts_with(line, name))
            continue;
        line += strlen(name);
        line += strspn(line, " \t");
        (void)format_into(value, VALUE_MAX, "%.*s", (int)strcspn(line, "\n"), line);
        break;
    }
    return value;
}

static int number_of(const char *contents, const char *name)
{
    char value[VALUE_MAX];
    long number;

    return parse_number(value_of(contents, name, value), 0, INT_MAX, &number) ? (int)number : -1;
}

static struct gpu *add_gpu(struct inventory *inventory, const char *pci, enum vendor vendor)
{
    struct machine *machine = inventory->machine;
    struct gpu *gpu = machine_find_gpu(machine, pci);

    if (!gpu && inventory->authoritative && machine->gpu_count < GPUS_MAX) {
        gpu = &machine->gpus[machine->gpu_count++];
        *gpu = (struct gpu){.vendor = vendor, .minor = -1, .runtime_order = -1};
        (void)format_into(gpu->pci, sizeof(gpu->pci), "%s", pci);
    }
    inventory->overflowed |= !gpu && inventory->authoritative;
    if (gpu)
        inventory->listed[gpu - machine->gpus] = inventory->answered[vendor] = true;
    return gpu;
}

static void read_nvidia(void *inventory, const char *path, const char *contents)
{
    char value[VALUE_MAX], pci[PCI_NAME_MAX];
    struct gpu *gpu;

    (void)path;
    if (strcasecmp(value_of(contents, "GPU Excluded:", value), "yes") == 0 ||
        !pci_normalize(value_of(contents, "Bus Location:", value), pci) ||
        !(gpu = add_gpu(inventory, pci, VENDOR_NVIDIA)))
        return;
    gpu->minor = number_of(contents, "Device Minor:");
    /* Until the driver has cached the UUID, the line is absent or has question marks. */
    if (starts_with(value_of(contents, "GPU UUID:", value), "GPU-") && !strchr(value, '?'))
        memcpy(gpu->uuid, value, sizeof(gpu->uuid));
}

/* path ends in nodes/N/properties, and ROCm counts GPUs in the order of N. */
static void read_amd(void *gpus, const char *path, const char *contents)
{
    char value[VALUE_MAX], pci[PCI_NAME_MAX], uuid[UUID_MAX] = "";
    int location = number_of(contents, "location_id ");
    int domain = number_of(contents, "domain ");
    const char *node = path + strlen(path) - strlen("/properties");

    while (node[-1] != '/')
        node--;
    if (number_of(contents, "simd_count ") <= 0 || location < 0 ||
        !format_into(pci, sizeof(pci), "%04x:%02x:%02x.%x", domain < 0 ? 0 : domain, location >> 8,
                     location >> 3 & 0x1f, location & 7))
        return;
    unsigned long long id = strtoull(value_of(contents, "unique_id ", value), NULL, 10);
    if (id)
        (void)format_into(uuid, sizeof(uuid), "GPU-%016llx", id);
    (void)json_array_append_new(gpus, json_pack("[ssii]", pci, uuid, (int)strtol(node, NULL, 10),
                                                number_of(contents, "drm_render_minor ")));
}

static void add_amd_gpu(struct inventory *inventory, json_t *listed)
{
    const char *pci, *uuid;
    int order, minor;
    struct gpu *gpu;

    if (json_unpack(listed, "[ssii]", &pci, &uuid, &order, &minor) < 0 ||
        !(gpu = add_gpu(inventory, pci, VENDOR_AMD)))
        return;
    gpu->runtime_order = order;
    gpu->minor = minor;
    if (uuid[0])
        (void)format_into(gpu->uuid, sizeof(gpu->uuid), "%s", uuid);
}

static void read_each(const char *root, const char *pattern,
                      void (*read_one)(void *context, const char *path, const char *contents),
                      void *context)
{
    glob_t found;
    size_t count = find_files(root, pattern, &found);

    for (size_t i = 0; i < count; i++) {
        struct text contents = {0};
        struct error withheld;
        if (file_read(found.gl_pathv[i], DRIVER_FILE_MAX, &contents, &withheld) == 0)
            read_one(context, found.gl_pathv[i], text_view(&contents));
        text_free(&contents);
    }
    globfree(&found);
}

json_t *driver_list_amd_gpus(const char *root)
{
    json_t *gpus = json_array();

    read_each(root, "/sys/class/kfd/kfd/topology/nodes/*/properties", read_amd, gpus);
    return gpus;
}

int driver_describe_gpus(struct machine *machine, const char *root, const json_t *tasks,
                         bool authoritative, struct error *err)
{
    struct inventory inventory = {.machine = machine, .authoritative = authoritative};
    int kept = 0;

    read_each(root, "/proc/driver/nvidia/gpus/*/information", read_nvidia, &inventory);
    for (size_t task = 0; task < json_array_size(tasks); task++) {
        const json_t *gpus = json_object_get(json_array_get(tasks, task), "amd_gpus");
        for (size_t i = 0; i < json_array_size(gpus); i++)
            add_amd_gpu(&inventory, json_array_get(gpus, i));
    }
    /* A runtime does not count a GPU that its driver withholds, whatever a topology file says. */
    for (int i = 0; i < machine->gpu_count; i++) {
        if (inventory.listed[i] || !(authoritative || inventory.answered[machine->gpus[i].vendor]))
            machine->gpus[kept++] = machine->gpus[i];
    }
    machine->gpu_count = kept;
    machine_sort_gpus(machine);
    return inventory.overflowed ? machine_refuse_gpu_count(err) : 0;
}

void driver_list_device_files(const char *root, struct text *files)
{
    static const struct {
        const char *pattern;
        int mode;
    } kinds[] = {{"/dev/nvidia[0-9]*", R_OK | W_OK},
                 {"/dev/dri/renderD[0-9]*", R_OK | W_OK},
                 {"/dev/nvidia-caps/nvidia-cap[0-9]*", R_OK}};

    text_add(files, " ");
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        glob_t found;
        size_t count = find_files(root, kinds[kind].pattern, &found);
        for (size_t i = 0; i < count; i++) {
            /* access() asks the device cgroup too, while open() would wake the GPU. */
            if (access(found.gl_pathv[i], kinds[kind].mode) == 0)
                text_add(files, "%s ", base_name(found.gl_pathv[i]));
        }
        globfree(&found);
    }
}

static const char *file_prefix(enum vendor vendor)
{
    return vendor == VENDOR_AMD ? " renderD" : " nvidia";
}

bool driver_permits(const char *files, const struct gpu *gpu)
{
    char name[32];

    (void)format_into(name, sizeof(name), "%s%d ", file_prefix(gpu->vendor), gpu->minor);
    return !files || gpu->minor < 0 || strstr(files, name);
}

int driver_count_device_files(const char *files, enum vendor vendor)
{
    const char *prefix = file_prefix(vendor);
    int count = 0;

    for (const char *file = files; file && (file = strstr(file, prefix)); file++)
        count += isdigit((unsigned char)file[strlen(prefix)]) != 0;
    return count;
}

bool driver_same_instances(const char *files, const char *other_files)
{
    const char *own = files ? strstr(files, " nvidia-cap") : NULL;
    const char *other = other_files ? strstr(other_files, " nvidia-cap") : NULL;

    return !own || !other || strcmp(own, other) == 0;
}
