#include "keeper/roll.h"

#include <stdlib.h>
#include <string.h>

#include "net/address.h"
#include "proto/findings.h"

static const struct roll_round new_round = {.first_route = ROUTES_MAX, .last_route = -1};

int roll_open(struct roll *roll, int nodes, struct error *err)
{
    *roll = (struct roll){
        .nodes = nodes,
        .by_node = calloc((size_t)nodes, sizeof(struct line *)),
        .has_reported = calloc((size_t)nodes, sizeof(bool)),
        .round = new_round,
        .findings = json_object(),
        .addresses = json_array(),
        .lost = -1,
    };
    if (lines_open(&roll->lines, err) < 0)
        return -1;
    return roll->by_node && roll->has_reported && roll->findings && roll->addresses
               ? 0
               : fail_no_memory(err);
}

void roll_close(struct roll *roll)
{
    lines_close(&roll->lines);
    free(roll->by_node);
    free(roll->has_reported);
    json_decref(roll->findings);
    json_decref(roll->addresses);
    *roll = ROLL_CLOSED;
}

static json_t *list_missing(const struct roll *roll)
{
    json_t *missing = json_array();

    for (int node = 0; missing && node < roll->nodes; node++) {
        if (!roll->has_reported[node] && json_array_append_new(missing, json_integer(node)) < 0) {
            json_decref(missing);
            missing = NULL;
        }
    }
    return json_pack("{so}", "missing", missing);
}

static bool hear_report(struct roll *roll, struct line *line, const json_t *message)
{
    struct roll_round *round = &roll->round;
    struct error ignored;
    json_t *findings;
    int node, route = 0, astray = false;

    if (message_unpack(message, &ignored, "{sisos?is?b}", "node", &node, "findings", &findings,
                       "route", &route, "astray", &astray) < 0 ||
        node < 0 || node >= roll->nodes || route < 0 || route >= ROUTES_MAX ||
        roll->has_reported[node] || roll->by_node[node] != (line->number < 0 ? NULL : line) ||
        findings_merge(roll->findings, findings, &ignored) < 0)
        return false;
    /* Only the first report has any. */
    (void)json_array_extend(roll->addresses, json_object_get(message, "addresses"));
    line->number = node;
    roll->by_node[node] = line;
    roll->has_reported[node] = true;
    round->reported++;
    round->astray |= astray;
    round->first_route = route < round->first_route ? route : round->first_route;
    if (route > round->last_route) {
        round->last_route = route;
        round->last_route_node = node;
    }
    return true;
}

static bool hear(void *context, struct line *line, json_t *message)
{
    struct roll *roll = context;

    if (!json_object_get(message, "ask"))
        return hear_report(roll, line, message);
    /* Otherwise the question has crossed the end of its round. */
    if (line->number >= 0 && roll->has_reported[line->number])
        line_tell(line, list_missing(roll));
    return true;
}

static void lose(void *context, struct line *line, const char *why)
{
    struct roll *roll = context;

    (void)why;
    if (line->number < 0)
        return;
    roll->by_node[line->number] = NULL;
    if (roll->lost < 0)
        roll->lost = line->number;
}

int roll_serve(struct roll *roll, struct error *err)
{
    if (lines_serve(&roll->lines, &(struct lines_listener){hear, lose, roll}, err) < 0)
        return -1;
    if (roll->lost >= 0 && roll->by_node[0] && !roll->failed) {
        line_tell(roll->by_node[0], json_pack("{s[i]}", "lost", roll->lost));
        roll->failed = true;
    }
    return 0;
}

bool roll_is_complete(const struct roll *roll)
{
    return roll->nodes && roll->round.reported == roll->nodes && roll->lost < 0 && !roll->failed;
}

void roll_answer(struct roll *roll, json_t *answer)
{
    /* After a fault the others stay on the line, in silence, until node 0 has ended the job. */
    roll->failed = json_object_get(roll->findings, "fault") != NULL;
    for (int node = 0; node < (roll->failed ? 1 : roll->nodes); node++) {
        json_t *findings = node ? json_object() : json_incref(roll->findings);
        bool whole = json_object_set_new(answer, "findings", findings) == 0;
        line_tell(roll->by_node[node], whole ? json_incref(answer) : NULL);
    }
    json_decref(answer);
    memset(roll->has_reported, false, (size_t)roll->nodes);
    roll->round = new_round;
}
