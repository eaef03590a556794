#include "check/suspect.h"

#include <stdlib.h>
#include <string.h>

#include "util/json.h"
#include "util/number.h"
#include "util/strlist.h"
#include "util/text.h"

/* Of the two ends of a connection that fails, the one that is not reached is likelier at fault. */
enum { AS_SOURCE = 2, AS_TARGET = 3 };

/* The ranks that have not come count as one node. */
static const char *host_of(const json_t *hosts, size_t rank)
{
    const char *host = json_string_value(json_array_get(hosts, rank));

    return host ? host : "";
}

static void add_score(json_t *scores, const char *host, size_t more)
{
    (void)json_object_set_new(scores, host,
                              json_integer(number_in(scores, host) + (json_int_t)more));
}

/* As in "cannot reach n2 at 10.0.0.2 (...), n3 at ...". */
static bool is_unreached(const char *line, const char *host)
{
    struct text words = {0};

    text_add(&words, " %s at ", host);
    const char *note = strstr(line, ": cannot reach ");
    bool is = note && strstr(note, words.data);
    text_free(&words);
    return is;
}

static void score_line(const char *line, const json_t *hosts, json_t *scores)
{
    const char *list = line + strcspn(line, " "), *host;
    json_t *sources = json_object(), *score;
    struct text ranks = {0};
    size_t targets = 0;

    list += strspn(list, " ");
    text_add(&ranks, "%.*s", starts_with(line, "rank") ? (int)strcspn(list, " :") : 0, list);
    for (size_t rank = 0; rank < json_array_size(hosts); rank++) {
        if (list_has_number(text_view(&ranks), (long)rank) > 0)
            (void)json_object_set_new(sources, host_of(hosts, rank), json_true());
    }
    json_object_foreach(scores, host, score)
    {
        if (*host && is_unreached(line, host)) {
            add_score(scores, host, AS_TARGET * json_object_size(sources));
            targets++;
        }
    }
    json_object_foreach(sources, host, score)
    {
        add_score(scores, host, AS_SOURCE * (targets ? targets : 1));
    }
    json_decref(sources);
    text_free(&ranks);
}

int suspect_find(const char *verdict, const json_t *hosts)
{
    json_t *scores = json_object();
    struct strlist lines = {0};
    json_int_t best = 0, least = INT32_MAX;
    int suspect = -1;

    for (size_t rank = 0; rank < json_array_size(hosts); rank++)
        add_score(scores, host_of(hosts, rank), 0);
    strlist_add_split(&lines, verdict, '\n');
    for (size_t i = 0; i < lines.count; i++)
        score_line(lines.items[i], hosts, scores);
    for (size_t rank = 0; rank < json_array_size(hosts); rank++) {
        json_int_t score = number_in(scores, host_of(hosts, rank));
        suspect = score > best ? (int)rank : suspect;
        best = score > best ? score : best;
        least = score < least ? score : least;
    }
    bool stands_out = best > least || json_object_size(scores) == 1;
    strlist_free(&lines);
    json_decref(scores);
    return stands_out ? suspect : -1;
}
