#include "place/visible.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "place/driver.h"
#include "util/log.h"
#include "util/text.h"

enum kind { KIND_INDEX, KIND_UUID, KIND_MIG, KIND_INVALID };

/* One variable, and the list that it picks from. */
struct filter {
    const char *variable;
    const char *value;
    const struct visible *from;
    bool open_ended;  /* the inventory lacks the task's GPUs, so no entry can be checked */
    bool order_known; /* an index tells which GPU it is */
    bool keep_names;  /* entries keep the names that they have in from */
};

static enum kind kind_of(const char *entry)
{
    if (entry[0] >= '0' && entry[0] <= '9')
        return KIND_INDEX;
    if (strncasecmp(entry, "GPU-", 4) == 0)
        return KIND_UUID;
    return strncasecmp(entry, "MIG-", 4) == 0 ? KIND_MIG : KIND_INVALID;
}

bool visible_is_mig(const struct visible_gpu *entry)
{
    return kind_of(entry->name) == KIND_MIG;
}

bool visible_same_gpu(const struct visible_gpu *a, const struct visible_gpu *b)
{
    if (a->gpu && b->gpu && !visible_is_mig(a) && !visible_is_mig(b))
        return a->gpu == b->gpu;
    return strcmp(a->name, b->name) == 0;
}

enum vendor visible_vendor(const struct machine *machine, const struct task *task)
{
    for (int i = 0; i < machine->gpu_count; i++) {
        if (machine->gpus[i].vendor == VENDOR_NVIDIA)
            return VENDOR_NVIDIA;
    }
    bool only_amd_variables = !task->cuda_visible && (task->rocr_visible || task->hip_visible);
    return machine->gpu_count || only_amd_variables ? VENDOR_AMD : VENDOR_NVIDIA;
}

static void append_numbered(struct visible *visible, const struct gpu *gpu)
{
    struct visible_gpu *entry = &visible->items[visible->count];

    entry->gpu = gpu;
    (void)format_into(entry->name, sizeof(entry->name), "%d", visible->count++);
}

/*
 * What the task sees with no variable set. A device cgroup renumbers it from 0. Gives whether the
 * inventory knows the task's GPUs: a container shows the planner only its own, and some sandboxes
 * show the device files and nothing else.
 */
static bool list_permitted(const struct machine *machine, const struct task *task,
                           enum vendor vendor, struct visible *all)
{
    int files = driver_count_device_files(task->device_files, vendor);

    all->count = 0;
    all->needs_rewrite = false;
    for (int i = 0; i < machine->gpu_count; i++) {
        if (machine->gpus[i].vendor == vendor &&
            driver_permits(task->device_files, &machine->gpus[i]))
            append_numbered(all, &machine->gpus[i]);
    }
    if (all->count || (machine->gpu_count && !files))
        return true;
    /* Files are the last resort: one may be stale, and any maker's GPU has a render file. */
    while (vendor == VENDOR_NVIDIA && !machine->gpu_count && all->count < files &&
           all->count < VISIBLE_MAX)
        append_numbered(all, NULL);
    return false;
}

/* Each match function gives NULL, or why the entry ends the list. */
static const char *match_index(const struct filter *filter, struct visible_gpu *entry)
{
    int index = 0;

    /* Text after the digits is ignored. */
    for (const char *digit = entry->name; isdigit((unsigned char)*digit) && index < VISIBLE_MAX;)
        index = index * 10 + (*digit++ - '0');
    if (!filter->open_ended && index >= filter->from->count)
        return "is beyond the GPUs that it picks from";
    if (index >= VISIBLE_MAX)
        return "is beyond the GPUs that a node may have";
    if (!filter->open_ended && filter->order_known)
        entry->gpu = filter->from->items[index].gpu;
    if (filter->keep_names && !filter->open_ended)
        memcpy(entry->name, filter->from->items[index].name, sizeof(entry->name));
    else
        (void)format_into(entry->name, sizeof(entry->name), "%d", index);
    return NULL;
}

static const char *match_uuid(const struct filter *filter, const char *prefix, size_t length,
                              struct visible_gpu *entry)
{
    bool all_known = !filter->open_ended;

    for (int i = 0; i < filter->from->count; i++) {
        const struct gpu *gpu = filter->from->items[i].gpu;
        all_known &= gpu && gpu->uuid[0];
        if (!gpu || strncasecmp(gpu->uuid, prefix, length) != 0)
            continue;
        if (entry->gpu)
            return "fits several GPUs";
        entry->gpu = gpu;
    }
    if (entry->gpu && !visible_is_mig(entry))
        (void)format_into(entry->name, sizeof(entry->name), "%.*s", (int)length, entry->gpu->uuid);
    return entry->gpu || !all_known ? NULL : "fits none of the GPUs that it picks from";
}

static const char *match(const struct filter *filter, enum kind first_kind,
                         struct visible_gpu *entry)
{
    enum kind kind = kind_of(entry->name);

    if (kind == KIND_INVALID)
        return "is no index, UUID or MIG name";
    if (kind != first_kind)
        return "is of another kind than the first";
    if (kind == KIND_INDEX)
        return match_index(filter, entry);
    if (kind == KIND_UUID)
        return match_uuid(filter, entry->name, strlen(entry->name), entry);
    /* Only the old form, MIG-GPU-uuid/gi/ci, names its parent. */
    const char *parent = entry->name + strlen("MIG-");
    if (kind_of(parent) == KIND_UUID)
        return match_uuid(filter, parent, strcspn(parent, "/"), entry);
    if (filter->from->count == 1)
        entry->gpu = filter->from->items[0].gpu;
    return NULL;
}

static bool contains(const struct visible *visible, const struct visible_gpu *entry)
{
    for (int i = 0; i < visible->count; i++) {
        if (visible_same_gpu(&visible->items[i], entry))
            return true;
    }
    return false;
}

/* Copies the next entry without the spaces and quotes around it, and steps past its comma. */
static void take_entry(const char **list, char name[ENTRY_MAX])
{
    static const char padding[] = " \"'";
    const char *start = *list + strspn(*list, padding);
    const char *end = strchrnul(start, ',');

    *list = end + (*end == ',');
    while (end > start && strchr(padding, end[-1]))
        end--;
    (void)format_into(name, ENTRY_MAX, "%.*s", (int)(end - start), start);
}

static bool means_no_more(const char *entry)
{
    return strcmp(entry, "-1") == 0 || strcasecmp(entry, "NoDevFiles") == 0 ||
           strcasecmp(entry, "none") == 0 || strcasecmp(entry, "void") == 0;
}

static int apply_filter(const struct filter *filter, struct visible *visible,
                        struct strlist *warnings, struct error *err)
{
    enum kind first_kind = KIND_INVALID;
    bool untidy = strpbrk(filter->value, " \"'") != NULL;

    visible->count = 0;
    for (const char *list = filter->value; *list;) {
        struct visible_gpu entry = {0};
        char written[ENTRY_MAX];
        take_entry(&list, written);
        untidy |= !written[0] || (!*list && list[-1] == ',');
        if (means_no_more(written))
            break;
        if (!written[0])
            continue;
        memcpy(entry.name, written, sizeof(written));
        if (first_kind == KIND_INVALID)
            first_kind = kind_of(written);
        const char *fault = match(filter, first_kind, &entry);
        if (fault) {
            strlist_add(warnings, "%s=%s ends after %d GPU%s, since '%s' %s; correct the variable",
                        filter->variable, filter->value, visible->count, plural(visible->count),
                        written, fault);
            break;
        }
        if (contains(visible, &entry)) {
            strlist_add(warnings,
                        "%s=%s names a GPU twice, which hides all of them, so the repeat is "
                        "dropped; to put several ranks on one GPU, use --share-gpus",
                        filter->variable, filter->value);
            untidy = true;
            continue;
        }
        if (visible->count == VISIBLE_MAX)
            return fail(err, "%s lists more GPUs than the limit of %d; list fewer",
                        filter->variable, VISIBLE_MAX);
        untidy |= !filter->keep_names && strcmp(entry.name, written) != 0;
        visible->items[visible->count++] = entry;
    }
    visible->needs_rewrite = filter->from->needs_rewrite || untidy;
    return 0;
}

/* Fastest first, the other order, is PCI order among GPUs of one model. */
static bool counts_in_pci_order(const struct task *task, const struct visible *all)
{
    if (!task->cuda_order || strcmp(task->cuda_order, "PCI_BUS_ID") == 0)
        return true;
    for (int i = 1; i < all->count; i++) {
        if (all->items[i].gpu && all->items[i].gpu->model != all->items[0].gpu->model)
            return false;
    }
    return true;
}

static void copy_visible(struct visible *to, const struct visible *from)
{
    memcpy(to->items, from->items, (size_t)from->count * sizeof(from->items[0]));
    to->count = from->count;
    to->needs_rewrite = from->needs_rewrite;
}

static void note_if_empty(const struct filter *filter, const struct visible *hidden,
                          struct strlist *warnings)
{
    if (filter->value && !filter->value[0] && hidden->count)
        strlist_add(
            warnings,
            NOTE_PREFIX
            "%s is empty, so the ranks are planned without a GPU, though ROCm may take it "
            "for unset and show the program %d; unset it, or use --visible-gpus none for a CPU run",
            filter->variable, hidden->count);
}

/* HIP picks from what ROCr has left, and reads CUDA_VISIBLE_DEVICES if its own is not set. */
static int apply_hip_filter(const struct task *task, bool open_ended, struct visible *visible,
                            struct strlist *warnings, struct error *err)
{
    struct visible below;
    struct filter filter = {
        .variable = task->hip_visible ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES",
        .value = task->hip_visible ? task->hip_visible : task->cuda_visible,
        .from = &below,
        .open_ended = open_ended && !task->rocr_visible,
        .order_known = true,
        .keep_names = true,
    };

    /* Slurm sets both to the same list, and means it once. */
    if (!task->hip_visible && task->cuda_visible && task->rocr_visible &&
        strcmp(task->cuda_visible, task->rocr_visible) == 0) {
        visible->needs_rewrite = true;
        return 0;
    }
    if (!filter.value)
        return 0;
    note_if_empty(&filter, visible, warnings);
    copy_visible(&below, visible);
    return apply_filter(&filter, visible, warnings, err);
}

int visible_read(const struct machine *machine, const struct task *task, struct visible *visible,
                 struct strlist *warnings, struct error *err)
{
    enum vendor vendor = visible_vendor(machine, task);
    struct visible all;

    bool known = list_permitted(machine, task, vendor, &all);
    struct filter filter = {
        .variable = vendor == VENDOR_AMD ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES",
        .value = vendor == VENDOR_AMD ? task->rocr_visible : task->cuda_visible,
        .from = &all,
        .open_ended = !known,
        .order_known = vendor == VENDOR_AMD || counts_in_pci_order(task, &all),
    };
    if (filter.value) {
        if (apply_filter(&filter, visible, warnings, err) < 0)
            return -1;
    } else {
        copy_visible(visible, &all);
        for (int i = 0; !filter.order_known && i < visible->count; i++)
            visible->items[i].gpu = NULL;
    }
    if (vendor != VENDOR_AMD)
        return 0;
    note_if_empty(&filter, &all, warnings);
    return apply_hip_filter(task, filter.open_ended, visible, warnings, err);
}
