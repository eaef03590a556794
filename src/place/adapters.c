#include "place/adapters.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/text.h"

enum { PCI_AMAZON = 0x1d0f, PCI_CRAY = 0x17db };
enum {
    CLASS_NETWORK = 0x02, /* a base class; the others are whole */
    CLASS_INFINIBAND = 0x0207,
    CLASS_FABRIC = 0x0208,
};
/* The states of a verbs port start at 1, and those from this one up carry traffic. */
enum { PORT_ACTIVE = 4 };

/* What the kernel says now. If it says nothing, the link is neither up nor down. */
struct link {
    bool up;
    bool down;
    double speed; /* in GB/s; 0 or less if unknown */
};

static hwloc_obj_t os_device(hwloc_obj_t device, hwloc_obj_osdev_type_t type)
{
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        if (child->type == HWLOC_OBJ_OS_DEVICE && child->attr->osdev.type == type && child->name)
            return child;
    }
    return NULL;
}

static bool is_fabric(hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    bool efa = pci->vendor_id == PCI_AMAZON && (pci->device_id & 0xfff0) == 0xefa0;

    return os_device(device, HWLOC_OBJ_OSDEV_OPENFABRICS) || efa || pci->vendor_id == PCI_CRAY ||
           pci->class_id == CLASS_INFINIBAND || pci->class_id == CLASS_FABRIC;
}

/* The number that a file of the device starts with, or -1. */
static double read_number(const char *root, const char *class, hwloc_obj_t device, const char *file)
{
    struct text contents = {0};
    struct error absent;
    char path[PATH_MAX];
    bool found =
        root &&
        format_into(path, sizeof(path), "%s/sys/class/%s/%s/%s", root, class, device->name, file) &&
        file_read(path, 256, &contents, &absent) == 0;
    double number = found ? strtod(text_view(&contents), NULL) : -1;

    text_free(&contents);
    return number;
}

static double read_port(const char *root, hwloc_obj_t verbs, int port, const char *name)
{
    char file[32];

    (void)format_into(file, sizeof(file), "ports/%d/%s", port, name);
    return read_number(root, "infiniband", verbs, file);
}

static struct link read_verbs_link(const char *root, hwloc_obj_t verbs)
{
    struct link link = {0};
    double state;

    for (int port = 1; (state = read_port(root, verbs, port, "state")) > 0; port++) {
        double gigabits = state < PORT_ACTIVE ? 0 : read_port(root, verbs, port, "rate");
        link.up |= state >= PORT_ACTIVE;
        link.down = !link.up;
        link.speed += gigabits > 0 ? gigabits / 8 : 0;
    }
    return link;
}

static bool recorded_as_down(hwloc_obj_t verbs)
{
    bool down = false;

    for (unsigned i = 0; i < verbs->infos_count; i++) {
        const struct hwloc_info_s *info = &verbs->infos[i];
        if (!starts_with(info->name, "Port") || !ends_with(info->name, "State"))
            continue;
        if (strtol(info->value, NULL, 10) >= PORT_ACTIVE)
            return false;
        down = true;
    }
    return down;
}

static struct link read_net_link(const char *root, hwloc_obj_t net)
{
    /* The kernel refuses to read the carrier of an interface that is switched off. */
    bool exists = read_number(root, "net", net, "ifindex") > 0;

    return (struct link){.down = exists && read_number(root, "net", net, "carrier") < 1,
                         .speed = read_number(root, "net", net, "speed") / 8000};
}

static void add_nic(struct machine *machine, hwloc_obj_t device, const char *root, bool even_down)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    hwloc_obj_t verbs = os_device(device, HWLOC_OBJ_OSDEV_OPENFABRICS);
    hwloc_obj_t named = verbs ? verbs : os_device(device, HWLOC_OBJ_OSDEV_NETWORK);
    struct link link = {0};

    if (named)
        link = verbs ? read_verbs_link(root, verbs) : read_net_link(root, named);
    if ((link.down && !even_down) || machine->nic_count == NICS_MAX)
        return;
    struct nic *nic = &machine->nics[machine->nic_count++];
    *nic = (struct nic){.device = device,
                        .speed = pci->linkspeed,
                        .infiniband = pci->class_id == CLASS_INFINIBAND,
                        .was_down = verbs && !link.up && recorded_as_down(verbs)};
    if (link.speed > 0 && (link.speed < nic->speed || nic->speed <= 0))
        nic->speed = link.speed;
    if (named)
        copy_printable(nic->name, sizeof(nic->name), named->name);
    else
        pci_name(device, nic->name);
}

void adapters_list(struct machine *machine, const char *root)
{
    static const struct {
        bool fabric;
        bool even_down;
    } choices[] = {{true, false}, {false, false}, {true, true}, {false, true}};

    machine->nic_count = 0;
    for (size_t i = 0; i < COUNT_OF(choices) && !machine->nic_count; i++) {
        for (hwloc_obj_t device = NULL;
             (device = hwloc_get_next_pcidev(machine->topology, device));) {
            bool fabric = is_fabric(device);
            if (fabric == choices[i].fabric &&
                (fabric || device->attr->pcidev.class_id >> 8 == CLASS_NETWORK))
                add_nic(machine, device, root, choices[i].even_down);
        }
        machine->has_rdma = choices[i].fabric;
    }
}
