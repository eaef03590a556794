#include "unit.h"

#include <jansson.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bootstrap/layout.h"
#include "proc/task.h"
#include "util/clock.h"
#include "util/number.h"

TEST(durations_read_as_people_type_them)
{
    const struct {
        const char *text;
        int64_t milliseconds;
    } good[] = {{"90", 90000},      {"90s", 90000},       {"5m", 300000},  {"2h", 7200000},
                {" 5 M\r", 300000}, {"0.25", 250},        {"1.5m", 90000}, {"0", 0},
                {"0.007", 7},       {"1000h", 3600000000}};
    int64_t got;

    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(parse_duration(good[i].text, &got));
        assert_int_equal(got, good[i].milliseconds);
        assert_true(parse_duration(format_duration(got).text, &got));
        assert_int_equal(got, good[i].milliseconds);
    }
    for (char *const *bad = WORDS("", "m", "-1", "5ms", "1e3", "0x10", "nan", "inf", "1001h",
                                  "1:30", "1,5", "1.2.3");
         *bad; bad++)
        assert_false(parse_duration(*bad, &got));
}

TEST(numbers_are_whole_and_in_range)
{
    long got;

    assert_true(parse_number(" 08 ", 1, 9, &got));
    assert_int_equal(got, 8);
    assert_false(parse_number(NULL, 1, 9, &got));
    for (char *const *bad = WORDS("", "0", "10", "4x", "1.5", "2 3", "99999999999999999999"); *bad;
         bad++)
        assert_false(parse_number(*bad, 1, 9, &got));
}

TEST(messages_escape_what_would_harm_a_terminal)
{
    char out[64];

    copy_printable(out, sizeof(out), "é\x1b[0m\xff\xc0\xaf\xed\xa0\x80\n");
    assert_string_equal(out, "é\\x1b[0m\\xff\\xc0\\xaf\\xed\\xa0\\x80\n");
    copy_printable(out, 12, "abcdefghijklmnop");
    assert_string_equal(out, "abcde...");
}

TEST(any_bytes_become_valid_json_and_survive_hex)
{
    uint64_t seed = 1;
    struct error err;

    for (int round = 0; round < 5000; round++) {
        char raw[24] = "", printable[40], hex[2 * sizeof(raw)];
        for (int i = random_below(&seed, sizeof(raw)); i-- > 0;)
            raw[i] = (char)(1 + random_below(&seed, 255));
        copy_printable(printable, sizeof(printable), raw);
        json_t *string = json_string(printable);
        assert_non_null(string);
        json_decref(string);
        hex_encode(hex, raw, strlen(raw));
        char *back = hex_decode_string(hex, &err);
        assert_string_equal(back, raw);
        free(back);
    }
    assert_null(hex_decode_string("abc", &err));
}

TEST(words_are_quoted_for_a_shell)
{
    struct text text = {0};

    text_add_words(&text, WORDS("plain", "a b", "", "it's", "$HOME"));
    assert_string_equal(text_view(&text), " plain 'a b' '' 'it'\\''s' '$HOME'");
    text_free(&text);
}

TEST(environment_edits_touch_one_name_only)
{
    struct strlist env = list_of(WORDS("RANK=1", "RANKS=2", "RANK=3", "ODD"));

    env_edit(&env, "RANK=a=b");
    assert_string_equal(env_get(&env, "RANK"), "a=b");
    env_edit(&env, "RANK");
    assert_null(env_get(&env, "RANK"));
    assert_int_equal(env_number(&env, "RANKS"), 2);
    assert_int_equal(env.count, 2);
    strlist_free(&env);
}

TEST(nodes_are_numbered_by_their_lowest_rank)
{
    struct layout layout;
    struct text text = {0};

    layout_init(&layout, 6);
    for (char *const *host = WORDS("n9", "n1", "n9", "n9", "n5", "n1"); *host; host++)
        layout_add(&layout, *host);
    assert_memory_equal(layout.node_of, ((int[]){0, 1, 0, 0, 2, 1}), 6 * sizeof(int));
    json_t *nodes = json_pack("[ii]", 0, 2);
    layout_describe(&layout, nodes, &text);
    json_decref(nodes);
    assert_string_equal(text_view(&text), "n9 (ranks 0,2-3), n5 (rank 4)");
    text_free(&text);
    layout_free(&layout);
}

static bool memory_is_gone;

/* The linker puts this in realloc's place. */
void *failing_realloc(void *old, size_t size) __asm__("__wrap_realloc");
void *real_realloc(void *old, size_t size) __asm__("__real_realloc");

void *failing_realloc(void *old, size_t size)
{
    return memory_is_gone ? NULL : real_realloc(old, size);
}

static int run_out_of_memory(void *in_list, int output_fd)
{
    struct strlist list = {0};
    struct text text = {0};

    dup2(output_fd, STDERR_FILENO);
    memory_is_gone = true;
    if (*(bool *)in_list)
        strlist_add(&list, "word");
    else
        text_add(&text, "word");
    return 0;
}

TEST(a_program_without_memory_says_so_and_ends)
{
    for (int in_list = 0; in_list < 2; in_list++) {
        struct task task = TASK_NONE;
        struct error err;
        assert_int_equal(task_start(&task, run_out_of_memory, &(bool){in_list}, &err), 0);
        assert_true(task_await(&task, clock_now() + MINUTE));
        assert_int_equal(task_finish(&task), W_EXITCODE(STATUS_FAILED, 0));
        assert_string_equal(text_view(&task.output),
                            "rankup: out of memory; ask for more with --mem\n");
        task_cancel(&task);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_read_as_people_type_them),
        cmocka_unit_test(numbers_are_whole_and_in_range),
        cmocka_unit_test(messages_escape_what_would_harm_a_terminal),
        cmocka_unit_test(any_bytes_become_valid_json_and_survive_hex),
        cmocka_unit_test(words_are_quoted_for_a_shell),
        cmocka_unit_test(environment_edits_touch_one_name_only),
        cmocka_unit_test(nodes_are_numbered_by_their_lowest_rank),
        cmocka_unit_test(a_program_without_memory_says_so_and_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
