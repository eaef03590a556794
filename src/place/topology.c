#include "place/topology.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/memory.h"
#include "util/text.h"

enum { XML_MAX = 64 << 20 };

#define REMAKE "make it with: lstopo --whole-system --of xml FILE"

/* These start a GPU driver or open a display. x86 visits every CPU, and adds nothing of use. */
static const char *const unused_backends[] = {"cuda",      "nvml", "opencl", "rsmi",
                                              "levelzero", "gl",   "x86"};

/* Drops what editors add, and what hwloc's built-in parser refuses. */
static char *clean_xml(struct text *file)
{
    size_t kept = 0;

    for (size_t i = starts_with(text_view(file), "\xef\xbb\xbf") ? 3 : 0; i < file->length; i++) {
        if (file->data[i] != '\r' && (kept || !strchr(" \t\n", file->data[i])))
            file->data[kept++] = file->data[i];
    }
    file->length = kept;
    text_add_bytes(file, "", 0);
    return file->data;
}

/* hwloc only ever says "Invalid argument". */
static int check_xml(const char *path, const char *xml, struct error *err)
{
    if (!xml[0])
        return fail(err, "--topology %s is empty; " REMAKE, path);
    if (xml[0] != '<')
        return fail(err, "--topology %s is not XML; " REMAKE, path);
    if (!strstr(xml, "<topology"))
        return fail(err, "--topology %s is XML, but not an hwloc topology; " REMAKE, path);
    if (!strstr(xml, "</topology>"))
        return fail(err, "--topology %s is truncated: </topology> is missing; copy it again", path);
    return 0;
}

static int explain_rejection(const char *path, const char *xml, struct error *err)
{
    static const char versioned[] = "<topology version=\"";
    const char *version = strstr(xml, versioned);
    long major = version ? strtol(version + strlen(versioned), NULL, 10) : 1;

    if (major > (long)(hwloc_get_api_version() >> 16))
        return fail(err,
                    "--topology %s has format %ld, too new for this rankup's hwloc %s; make it "
                    "with: lstopo --whole-system --export-xml-flags v2 --of xml FILE",
                    path, major, HWLOC_VERSION);
    return fail(err,
                "--topology %s is damaged: hwloc %s rejects it, and HWLOC_XML_VERBOSE=1 "
                "shows where; " REMAKE,
                path, HWLOC_VERSION);
}

static int load_file(hwloc_topology_t topology, const char *path, struct error *err)
{
    struct text file = {0};
    struct stat status;

    /* Whichever rank leads reads it, and -n auto reads it before that. */
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return fail(err, "--topology %s is a pipe; save it to a file first", path);
    int result = file_read(path, XML_MAX, &file, err);

    if (result < 0)
        error_set(err, err->status, "--topology: %s%s", err->text,
                  errno == EFBIG ? "; " REMAKE : "");
    else
        result = check_xml(path, clean_xml(&file), err);
    if (result == 0 &&
        (hwloc_topology_set_xmlbuffer(topology, file.data, (int)file.length + 1) < 0 ||
         hwloc_topology_load(topology) < 0))
        result = explain_rejection(path, file.data, err);
    text_free(&file);
    return result;
}

static int load_this_machine(hwloc_topology_t topology, struct error *err)
{
    /* For builds that have them linked in. It fails for a backend that is absent. */
    for (size_t i = 0; i < COUNT_OF(unused_backends); i++)
        (void)hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                            unused_backends[i]);
    if (hwloc_topology_load(topology) < 0)
        return fail(err, "hwloc cannot read this machine: %s; check that /sys is mounted",
                    strerror(errno));
    return 0;
}

hwloc_topology_t topology_load(const char *file, struct error *err)
{
    hwloc_topology_t topology = NULL;

    must_succeed(hwloc_topology_init(&topology));
    /* Without the withheld CPUs, a GPU next to them would seem to be next to all the others. */
    if (hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) < 0 ||
        hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) < 0)
        error_set(err, STATUS_FAILED, "cannot configure hwloc: %s", strerror(errno));
    else if ((file ? load_file(topology, file, err) : load_this_machine(topology, err)) == 0)
        return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}
