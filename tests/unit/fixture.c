#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "util/text.h"

static const struct fixture fixtures[] = {
    {"a100", 2, 4, 2, 8, 2, 8, {3, 3, 1, 1, 7, 7, 5, 5}, .uuids = true},
    {"a100-bare", 2, 4, 2, 8, 2, 8, {3, 3, 1, 1, 7, 7, 5, 5}, .uuids = false},
    {"sixteen-gpus",
     2,
     4,
     2,
     8,
     2,
     16,
     {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7},
     .uuids = true},
    {"grace-hopper", 4, 1, 1, 72, 1, 4, {0, 1, 2, 3}, .gpu_memory = true},
    {"memoryless", 2, 2, 1, 4, 1, 2, {1, 3}, .memoryless = 1U << 1},
    {"sparse", 2, 1, 1, 4, 2, 2, {1, 0}, .stride = 8},
    {"96-cores", 2, 1, 1, 48, 1, 2, {1, 1}, .uuids = true},
    {"unplaced", 2, 1, 1, 4, 1, 2, {FIXTURE_NOWHERE, 0}, .uuids = true},
    {"amd", 1, 4, 1, 4, 1, 4, {3, 1, 0, 2}, .amd = true},
    {"no-gpu", 2, 2, 2, 3, 2, 0, {0}, .uuids = false},
    /* For real runs on any machine with CPUs 0 and 1: GPU 0 sits by core 1. */
    {"two-cores", 1, 1, 2, 1, 1, 2, {0, 0}, .gpus_on_caches = true, .uuids = true},
};

#define PROLOGUE                                                                                   \
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"                                                 \
    "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n"

struct writer {
    const struct fixture *fixture;
    FILE *out;
    int cores;
    int cores_per_node;
    int nodes;
    int index;
};

const struct fixture *fixture_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(fixtures); i++) {
        if (strcmp(fixtures[i].name, name) == 0)
            return &fixtures[i];
    }
    return NULL;
}

static unsigned cpu_of(const struct writer *writer, int core, int thread)
{
    int stride = writer->fixture->stride ? writer->fixture->stride : 1;

    return (unsigned)((core + thread * writer->cores) * stride);
}

static void write_set(const struct writer *writer, const char *name, hwloc_bitmap_t set)
{
    char mask[4096];

    (void)hwloc_bitmap_snprintf(mask, sizeof(mask), set);
    (void)fprintf(writer->out, " %s=\"%s\" complete_%s=\"%s\"", name, mask, name, mask);
    if (writer->index == 1)
        (void)fprintf(writer->out, " allowed_%s=\"%s\"", name, mask);
    hwloc_bitmap_free(set);
}

/* An object over count cores from first on. A memory node has only itself in its nodeset. */
static void open_object(struct writer *writer, const char *type, int os_index, int first, int count,
                        const char *attributes)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc(), nodes = hwloc_bitmap_alloc();

    for (int core = first; core < first + count; core++) {
        for (int thread = 0; thread < writer->fixture->threads; thread++)
            (void)hwloc_bitmap_set(cpus, cpu_of(writer, core, thread));
        for (int kind = 0; kind < (writer->fixture->gpu_memory ? 3 : 1); kind++)
            (void)hwloc_bitmap_set(
                nodes, (unsigned)(core / writer->cores_per_node + kind * writer->nodes));
    }
    if (strcmp(type, "PU") == 0 || strcmp(type, "NUMANode") == 0)
        (void)hwloc_bitmap_only(type[0] == 'P' ? cpus : nodes, (unsigned)os_index);
    (void)fprintf(writer->out, "<object type=\"%s\" os_index=\"%d\" gp_index=\"%d\"", type,
                  os_index, ++writer->index);
    write_set(writer, "cpuset", cpus);
    write_set(writer, "nodeset", nodes);
    (void)fprintf(writer->out, "%s>\n", attributes);
}

static void close_objects(const struct writer *writer, int count)
{
    while (count-- > 0)
        (void)fputs("</object>\n", writer->out);
}

/* The bits of bus above the eighth are its domain. */
static void open_device(struct writer *writer, int bus, const char *class, const char *id,
                        double speed)
{
    (void)fprintf(writer->out,
                  "<object type=\"PCIDev\" gp_index=\"%d\" pci_busid=\"%04x:%02x:00.0\" "
                  "pci_type=\"%s [%s] [0000:0000] a1\" pci_link_speed=\"%f\">\n",
                  ++writer->index, bus >> 8, bus & 0xff, class, id, speed);
}

static void open_host_bridge(struct writer *writer, int bus)
{
    (void)fprintf(writer->out,
                  "<object type=\"Bridge\" gp_index=\"%d\" bridge_type=\"0-1\" depth=\"0\" "
                  "bridge_pci=\"0000:[%02x-%02x]\">\n",
                  ++writer->index, bus, bus + 1);
}

static void write_gpu(struct writer *writer, int gpu)
{
    const struct fixture *fixture = writer->fixture;
    int bus = 0x10 + 8 * gpu;

    open_host_bridge(writer, bus);
    open_device(writer, bus, fixture->amd ? "0380" : "0302",
                fixture->amd ? "1002:7408" : "10de:20b2", 0);
    if (fixture->uuids)
        (void)fprintf(writer->out,
                      "<object type=\"OSDev\" gp_index=\"%d\" name=\"nvml%d\" osdev_type=\"1\">\n"
                      "<info name=\"NVIDIAUUID\" value=\"GPU-abc%x0000-1111\"/>\n</object>\n",
                      ++writer->index, gpu, (unsigned)gpu);
    close_objects(writer, 1);
    open_device(writer, bus + 1, "0207", "15b3:101b", 0);
    (void)fprintf(writer->out,
                  "<object type=\"OSDev\" gp_index=\"%d\" name=\"mlx5_%d\" osdev_type=\"3\"/>\n",
                  ++writer->index, gpu);
    close_objects(writer, 2);
}

static void write_gpus_of(struct writer *writer, int node)
{
    for (int gpu = 0; gpu < writer->fixture->gpus && !writer->fixture->gpus_on_caches; gpu++) {
        if (writer->fixture->gpu_node[gpu] == node)
            write_gpu(writer, gpu);
    }
}

static void write_cache(struct writer *writer, int cache)
{
    const struct fixture *fixture = writer->fixture;
    int first = cache * fixture->cores_per_cache;

    open_object(writer, "L3Cache", cache, first, fixture->cores_per_cache,
                " cache_size=\"33554432\" depth=\"3\" cache_type=\"0\"");
    for (int core = first; core < first + fixture->cores_per_cache; core++) {
        open_object(writer, "Core", core, core, 1, "");
        for (int thread = 0; thread < fixture->threads; thread++) {
            open_object(writer, "PU", (int)cpu_of(writer, core, thread), core, 1, "");
            close_objects(writer, 1);
        }
        close_objects(writer, 1);
    }
    if (fixture->gpus_on_caches)
        write_gpu(writer, fixture->gpus - 1 - cache);
    close_objects(writer, 1);
}

static void write_node(struct writer *writer, int node)
{
    const struct fixture *fixture = writer->fixture;
    const char *const kinds[] = {
        fixture->memoryless >> node & 1 ? "" : " local_memory=\"68719476736\"",
        " subtype=\"GPUMemory\" local_memory=\"103079215104\"",
        "",
    };
    int first = node * writer->cores_per_node;

    open_object(writer, "Group", node, first, writer->cores_per_node,
                " kind=\"1001\" subkind=\"0\"");
    for (int kind = 0; kind < (fixture->gpu_memory ? 3 : 1); kind++) {
        open_object(writer, "NUMANode", node + kind * writer->nodes, first, writer->cores_per_node,
                    kinds[kind]);
        close_objects(writer, 1);
    }
    for (int cache = 0; cache < fixture->caches_per_node; cache++)
        write_cache(writer, node * fixture->caches_per_node + cache);
    if (node == 0) {
        open_host_bridge(writer, 1);
        open_device(writer, 1, "0300", "1a03:2000", 0);
        close_objects(writer, 1);
        open_device(writer, 2, "0680", "10de:1af1", 0);
        close_objects(writer, 2);
    }
    write_gpus_of(writer, node);
    close_objects(writer, 1);
}

void fixture_write(const struct fixture *fixture, FILE *out)
{
    struct writer writer = {
        .fixture = fixture,
        .out = out,
        .cores_per_node = fixture->caches_per_node * fixture->cores_per_cache,
        .nodes = fixture->packages * fixture->nodes_per_package,
    };
    int per_package = fixture->nodes_per_package * writer.cores_per_node;

    writer.cores = writer.nodes * writer.cores_per_node;
    (void)fputs(PROLOGUE, out);
    open_object(&writer, "Machine", 0, 0, writer.cores, "");
    for (int package = 0; package < fixture->packages; package++) {
        open_object(&writer, "Package", package, package * per_package, per_package, "");
        for (int node = 0; node < fixture->nodes_per_package; node++)
            write_node(&writer, package * fixture->nodes_per_package + node);
        close_objects(&writer, 1);
    }
    write_gpus_of(&writer, FIXTURE_NOWHERE);
    (void)fputs("</object>\n</topology>\n", out);
}

static FILE *open_scratch(void)
{
    FILE *file = fdopen(memfd_create("fixture", 0), "w");

    if (!file)
        abort();
    return file;
}

/* Closes the file. */
static struct machine *load_scratch(FILE *file, struct error *err)
{
    char path[32];

    (void)format_into(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
    struct machine *machine = fflush(file) == 0 ? machine_load(path, err) : NULL;
    if (fclose(file) != 0)
        abort();
    return machine;
}

struct machine *fixture_load(const struct fixture *fixture)
{
    FILE *file = open_scratch();
    struct error err;

    if (!fixture)
        abort();
    fixture_write(fixture, file);
    struct machine *machine = load_scratch(file, &err);
    if (!machine)
        abort();
    return machine;
}

static void write_nics(struct writer *writer, const struct fixture_nic *nics, int count, bool far)
{
    for (int i = 0; i < count; i++) {
        if (nics[i].far != far)
            continue;
        open_device(writer, 0x200 + i, nics[i].link == LINK_INFINIBAND ? "0207" : "0200",
                    "15b3:1021", nics[i].speed);
        (void)fprintf(writer->out,
                      "<object type=\"OSDev\" gp_index=\"%d\" name=\"%s\" osdev_type=\"%d\">\n",
                      ++writer->index, nics[i].name, nics[i].link == LINK_ETHERNET ? 2 : 3);
        if (nics[i].port_state)
            (void)fprintf(writer->out, "<info name=\"Port1State\" value=\"%d\"/>\n",
                          nics[i].port_state);
        close_objects(writer, 2);
    }
}

struct machine *fixture_load_switch(int gpus, const struct fixture_nic *nics, int nic_count,
                                    struct error *err)
{
    const struct fixture one_core = {.caches_per_node = 1, .cores_per_cache = 1, .threads = 1};
    struct writer writer = {
        .fixture = &one_core, .out = open_scratch(), .cores = 1, .cores_per_node = 1, .nodes = 1};

    (void)fputs(PROLOGUE, writer.out);
    open_object(&writer, "Machine", 0, 0, 1, "");
    open_object(&writer, "NUMANode", 0, 0, 1, "");
    close_objects(&writer, 1);
    write_cache(&writer, 0);
    open_host_bridge(&writer, 0);
    for (int gpu = 0; gpu < gpus; gpu++) {
        open_device(&writer, gpu, "0302", "10de:20b2", 0);
        close_objects(&writer, 1);
    }
    write_nics(&writer, nics, nic_count, false);
    close_objects(&writer, 1);
    open_host_bridge(&writer, 2);
    write_nics(&writer, nics, nic_count, true);
    (void)fputs("</object>\n</object>\n</topology>\n", writer.out);
    return load_scratch(writer.out, err);
}
