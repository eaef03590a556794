/* The pure parts of a start without PMIx: node lists, and the root's roster. */
#include "unit.h"

#include "agent/roster.h"
#include "bootstrap/node_list.h"

static struct error err;

/* The names, joined by spaces, or "malformed". */
static const char *expand(const char *list)
{
    static struct text joined;
    struct strlist names = {0};
    bool is_sound = node_list_expand(list, &names);

    text_free(&joined);
    text_add_words(&joined, names.count ? names.items : WORDS(""));
    strlist_free(&names);
    return is_sound ? joined.data + 1 : "malformed";
}

TEST(node_lists_are_read_as_slurm_writes_them)
{
    assert_string_equal(expand("n1"), "n1");
    assert_string_equal(expand("gpu[08-10,7],login,a[9-10]-ib"),
                        "gpu08 gpu09 gpu10 gpu7 login a9-ib a10-ib");
    assert_string_equal(expand("r[1-2]n[01,03]"), "r1n01 r1n03 r2n01 r2n03");
    for (char *const *bad =
             WORDS("", "n[", "n[1", "n[]", "n[2-1]", "n[a]", "a,,b", "n[1-999999]",
                   "n[1-999]x[1-999]", "n[9223372036854775807]", "n[1-9999999999999999999]");
         *bad; bad++)
        assert_string_equal(expand(*bad), "malformed");
}

static int add(struct roster *roster, struct node_entry entry)
{
    int result = roster_add(roster, (struct roster_node){entry, entry.ranks, .link = NULL}, &err);

    json_decref(entry.ranks);
    return result;
}

/* The hosts in order, and then each rank's node; or the reason. Frees the roster. */
static const char *lay_out(struct roster *roster)
{
    static char shown[256];
    struct agent_layout layout;
    int result = roster_lay_out(roster, &layout, &err);
    json_t *both = json_pack("[oo]", layout.hosts, layout.node_of);

    shown[json_dumpb(both, shown, sizeof(shown) - 1, JSON_COMPACT)] = '\0';
    json_decref(both);
    roster_free(roster);
    return result < 0 ? err.text : shown;
}

static const char *missing_of(const struct roster *roster)
{
    static struct text text;

    text_free(&text);
    roster_name_missing(roster, &text);
    return text.data;
}

TEST(nodes_are_numbered_by_their_lowest_rank_and_the_missing_are_named)
{
    struct agent_config config = {.size = 5, .hosts = list_of(WORDS("a", "b", "c"))};
    struct roster roster = {.config = &config};

    assert_int_equal(
        add(&roster, (struct node_entry){"a", 2, json_pack("[ii]", 1, 4), .node_rank = -1}), 0);
    assert_string_equal(missing_of(&roster), "nodes b, c (ranks 0,2-3)");
    assert_int_equal(
        add(&roster, (struct node_entry){"c", 2, json_pack("[ii]", 0, 3), .node_rank = -1}), 0);
    assert_false(roster_is_full(&roster));
    assert_int_equal(
        add(&roster, (struct node_entry){"b", 1, json_pack("[i]", 2), .node_rank = -1}), 0);
    assert_true(roster_is_full(&roster));
    assert_string_equal(lay_out(&roster), "[[\"c\",\"a\",\"b\"],[0,1,2,0,1]]");

    roster = (struct roster){.config = &config};
    assert_int_equal(
        add(&roster, (struct node_entry){"a", 2, json_pack("[ii]", 0, 1), .node_rank = -1}), 0);
    assert_int_equal(
        add(&roster, (struct node_entry){"b", 3, json_pack("[iii]", 1, 2, 3), .node_rank = -1}), 0);
    assert_contains(lay_out(&roster), "b claims rank 1");
    strlist_free(&config.hosts);
}

TEST(nodes_that_bring_workers_go_by_their_node_rank_or_their_name)
{
    const struct agent_config config = {.min_nodes = 2, .max_nodes = 3};
    struct roster roster = {.config = &config};

    assert_int_equal(add(&roster, (struct node_entry){"n10", 1, NULL, -1, "2:3", .nproc = "gpu"}),
                     0);
    assert_int_equal(add(&roster, (struct node_entry){"n9", 2, NULL, -1, "2:3", .nproc = "gpu"}),
                     0);
    assert_string_equal(lay_out(&roster), "[[\"n9\",\"n10\"],[0,0,1]]");

    roster = (struct roster){.config = &config};
    assert_int_equal(add(&roster, (struct node_entry){"a", 1, NULL, 2, "2:3", .nproc = "1"}), 0);
    assert_int_equal(add(&roster, (struct node_entry){"b", 1, NULL, 0, "2:3", .nproc = "1"}), 0);
    assert_contains(lay_out(&roster), "a has --node-rank 2, but no node has 1");

    roster = (struct roster){.config = &config};
    assert_int_equal(add(&roster, (struct node_entry){"a", 1, NULL, 0, "2:3", .nproc = "1"}), 0);
    assert_int_equal(add(&roster, (struct node_entry){"b", 1, NULL, 1, "3", .nproc = "1"}), -1);
    assert_contains(err.text, "a has --nnodes 2:3, and b has 3");
    assert_int_equal(add(&roster, (struct node_entry){"c", 1, NULL, 1, "2:3", .nproc = "1"}), -1);
    assert_contains(err.text, "b and c both have --node-rank 1");
    roster_free(&roster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(node_lists_are_read_as_slurm_writes_them),
        cmocka_unit_test(nodes_are_numbered_by_their_lowest_rank_and_the_missing_are_named),
        cmocka_unit_test(nodes_that_bring_workers_go_by_their_node_rank_or_their_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
