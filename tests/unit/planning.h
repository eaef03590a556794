/* What the tests of plans share: one machine, its tasks, and the plan for them. */
#ifndef RANKUP_TESTS_PLANNING_H
#define RANKUP_TESTS_PLANNING_H

#include "unit.h"

#include <stdio.h>
#include <sys/stat.h>

#include "fixture.h"
#include "place/plan.h"

#define ALL_CPUS "0-1023"

static struct place_options options;
static struct place_request request;
static struct machine *machine;
static json_t *tasks, *plan;
static struct error err;

static inline void forget(void)
{
    machine_free(machine);
    json_decref(tasks);
    json_decref(plan);
    machine = NULL;
    tasks = plan = NULL;
}

static inline void on_machine(struct machine *loaded)
{
    forget();
    assert_non_null(machine = loaded);
    tasks = json_array();
    options = (struct place_options){0};
    request = (struct place_request){.options = &options, .job_nodes = 1};
}

static inline void on(const char *fixture)
{
    on_machine(fixture_load(fixture_named(fixture)));
}

static inline void add_tasks(int count, const char *cpus, const char *visible)
{
    while (count-- > 0)
        json_array_append_new(tasks,
                              json_pack("{ssss*}", "cpus", cpus, "CUDA_VISIBLE_DEVICES", visible));
}

/* For one task, or with -1 for all. */
static inline void set_task(int rank, const char *key, json_t *value)
{
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (rank < 0 || (size_t)rank == i)
            json_object_set(json_array_get(tasks, i), key, value);
    }
    json_decref(value);
}

static inline bool make_plan(void)
{
    json_decref(plan);
    plan = plan_make(machine, &request, tasks, NULL, &err);
    return plan != NULL;
}

static inline void add_value(struct text *text, const json_t *value)
{
    char *dump = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    for (const char *at = dump ? dump : "-"; *at; at++)
        text_add_bytes(text, at, !strchr("\"[]", *at));
    free(dump);
}

/* Each rank's value of key, or of key in its env or its GPUs, split by spaces. */
static inline const char *column(const char *key)
{
    static char line[4096];
    const json_t *ranks = json_object_get(plan, "ranks");
    struct text text = {0};

    assert_non_null(plan);
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i), *gpus = json_object_get(rank, "gpus");
        text_add(&text, "%s", i ? " " : "");
        if (json_object_get(rank, key))
            add_value(&text, json_object_get(rank, key));
        else if (strchr(key, '_'))
            add_value(&text, json_object_get(json_object_get(rank, "env"), key));
        for (size_t nth = 0; json_object_get(json_array_get(gpus, nth), key); nth++) {
            text_add(&text, "%s", nth ? "," : "");
            add_value(&text, json_object_get(json_array_get(gpus, nth), key));
        }
    }
    (void)format_into(line, sizeof(line), "%s", text_view(&text));
    text_free(&text);
    return line;
}

/* The warnings are exactly these, each known by a part. */
static inline void assert_warnings(char *const *parts)
{
    const json_t *warnings = json_object_get(plan, "warnings");
    size_t count = 0;

    for (; parts && parts[count]; count++)
        assert_contains(json_string_value(json_array_get(warnings, count)), parts[count]);
    if (json_array_size(warnings) > count)
        fail_msg("also warned: %s", json_string_value(json_array_get(warnings, count)));
}

/* A test double for GPU hardware: the files that its driver would show, below root. */
static inline void write_driver_file(const char *root, const char *name, const char *contents)
{
    char path[256];

    assert_true(format_into(path, sizeof(path), "%s/%s", root, name));
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

#endif
