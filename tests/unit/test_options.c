#include "unit.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/option_notes.h"
#include "options/sources.h"

static struct options options;
static struct error err;

static int parse(char *const *words)
{
    options_free(&options);
    return options_parse(&options, words, &err);
}

static int read_conf(const char *contents)
{
    options_free(&options);
    return sources_read_conf(&options, "rankup.conf", contents, strlen(contents), &err);
}

TEST(options_end_at_the_first_word_that_is_not_one)
{
    assert_int_equal(parse(WORDS("-n4", "--bind=near", "--port", "2000", "python", "-v")), 4);
    assert_int_equal(options.local_ranks, 4);
    assert_int_equal(options.place.bind, BIND_NEAR);
    assert_int_equal(options.port, 2000);
    assert_int_equal(options.verbosity, VERBOSITY_NORMAL);
    assert_int_equal(parse(WORDS("-q", "--", "--strict")), 2);
    assert_false(options.strict);
}

TEST(the_last_wins_and_switches_have_a_no_form)
{
    assert_true(parse(WORDS("--strict", "--no-strict", "--per-node", "--no-per-node", "-q", "-v",
                            "-n", "AUTO", "--explain=svg", "--no-explain", "--no-quiet",
                            "--Start-Timeout", "2m")) > 0);
    assert_false(options.strict);
    assert_int_equal(options.per_node, ANSWER_NO);
    assert_int_equal(options.verbosity, VERBOSITY_VERBOSE);
    assert_int_equal(options.local_ranks, COUNT_AUTO);
    assert_int_equal(options.explain, EXPLAIN_NOTHING);
    assert_int_equal(options.start_timeout, 120000);
}

TEST(each_mistake_gets_its_own_message)
{
    const char *const cases[][3] = {
        {"--bnd", NULL, "unknown option '--bnd'; did you mean '--bind'?"},
        {"--start", "5", "did you mean '--start-timeout'?"},
        {"--timeout=5", NULL, "unknown option '--timeout'; did you mean '--start-timeout'?"},
        {"--per_node", NULL, "did you mean '--per-node'?"},
        {"--no-strct", NULL, "did you mean '--no-strict'?"},
        {"--no-bind", NULL, "did you mean '--bind'?"},
        {"--nproc-per-node", "2", "did you mean '--local-ranks'?"},
        {"-np", "2", "did you mean '--local-ranks'?"},
        {"-strict", NULL, "did you mean '--strict'?"},
        {"--learning-rate", NULL, "see rankup --help"},
        {"-n", "0", "from 1 to 1024 or auto, not '0'"},
        {"-n", "2x", "not '2x'"},
        {"-n", NULL, "-n needs a value"},
        {"--port", "65533", "from 1 to 65532"},
        {"--port", "--strict", "--port needs a value"},
        {"--start-timeout", "0", "takes a duration"},
        {"--bind", "ne", "takes auto|near|none"},
        {"--explain=png", NULL, "takes text|json|svg"},
        {"--strict=no", NULL, "its opposite is --no-strict"},
        {"--env", "NAME", "takes NAME=VALUE"},
        {"--env", "=x", "takes NAME=VALUE"},
        {"--unset", "A=1", "takes NAME"},
        {"--interface", "10.0.0.0/33", "10.1.0.0/16"},
        {"--nccl", "of", "takes auto, on, off or"},
        {"--topology=", NULL, "not an empty string"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(WORDS((char *)cases[i][0], (char *)cases[i][1])), -1);
        assert_int_equal(err.status, STATUS_FAILED);
        assert_contains(err.text, cases[i][2]);
    }
}

TEST(conf_reads_the_same_however_it_was_saved)
{
    for (char *const *conf =
             WORDS("--bind near\n--port 2000\n", "--bind=near\r\n--port=2000",
                   "\xef\xbb\xbf--bind near\r\n\r\n--port 2000\r\n",
                   "\xef\xbb\xbf# it's a comment\n\n  \t--bind\tnear  # why\n--port = 2000 \n",
                   "--BIND Near\r--port '2000'\r", "bind=\"near\"\nport\302\2402000\n");
         *conf; conf++) {
        assert_int_equal(read_conf(*conf), 0);
        assert_int_equal(options.place.bind, BIND_NEAR);
        assert_int_equal(options.port, 2000);
    }
}

TEST(conf_values_keep_their_spaces_and_hashes)
{
    assert_int_equal(
        read_conf("--env A=x  y # note\n--env B=a#b\n--env C=' # --x'\n-n 2\n--strict #\n"), 0);
    assert_string_equal(options.env_edits.items[0], "A=x  y");
    assert_string_equal(options.env_edits.items[1], "B=a#b");
    assert_string_equal(options.env_edits.items[2], "C= # --x");
    assert_int_equal(options.local_ranks, 2);
    assert_true(options.strict);
}

TEST(conf_errors_name_the_line)
{
    const char *const cases[][2] = {
        {"#\r\n\r\n--bnd near\r\n", "rankup.conf, line 3: unknown option '--bnd'"},
        {"--bind near --strict", "line 1: more than one option"},
        {"--strict --bind near", "line 1: more than one option"},
        {"--bind\nnear", "line 1: --bind needs a value"},
        {"--env A='x", "a ' is never closed"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(read_conf(cases[i][0]), -1);
        assert_contains(err.text, cases[i][1]);
    }
    assert_int_equal(sources_read_conf(&options, "f", "\xff\xfe-\0-\0", 6, &err), -1);
    assert_contains(err.text, "UTF-16");
}

TEST(the_variable_is_split_like_a_shell_line_without_expansion)
{
    options_free(&options);
    assert_int_equal(sources_read_variable(&options, " --env 'A=$x y'\n--bind \"none\"\r", &err),
                     0);
    assert_string_equal(options.env_edits.items[0], "A=$x y");
    assert_int_equal(options.place.bind, BIND_NONE);
    assert_int_equal(sources_read_variable(&options, "-q python", &err), -1);
    assert_contains(err.text, "RANKUP_OPTIONS: 'python' is not an option");
}

TEST(random_conf_files_fail_cleanly_or_parse)
{
    static const char *const pieces[] = {
        "--",   "-",  "env",     "bind", "n",    " ", "=",   "\"",
        "'",    "#",  "\n",      "\r",   "near", "A", "no-", "\xef\xbb\xbf",
        "\xff", "%s", "explain", "\xc2", "\\",   "$", "~",   "\xe2\x80"};
    uint64_t seed = 2;
    int accepted = 0;

    for (int round = 0; round < 20000; round++) {
        struct text conf = {0};
        for (int i = random_below(&seed, 12); i >= 0; i--)
            text_add(&conf, "%s", pieces[random_below(&seed, COUNT_OF(pieces))]);
        if (read_conf(text_view(&conf)) == 0)
            accepted++;
        else
            assert_contains(err.text, "rankup.conf, line ");
        text_free(&conf);
    }
    assert_in_range(accepted, 500, 19500);
    options_free(&options);
}

/* NULL stands for no note. */
static void assert_note(const char *wanted)
{
    struct strlist notes = {0};

    option_notes_list(&options, 4, &notes);
    assert_string_equal(notes.count && !wanted ? notes.items[0] : "", "");
    if (wanted)
        assert_contains(notes.count ? notes.items[0] : NULL, wanted);
    strlist_free(&notes);
}

TEST(a_value_that_may_be_a_slip_gets_a_note)
{
    char *const cases[][2] = {
        {"--report=r-%j.json", "%j is sbatch's pattern, and stays as it is here; write %{job}"},
        {"--log-dir=%A", "write %{array_job}"},
        {"--resume=%{job}/%03a/*", "%03a is sbatch's pattern"},
        {"--resume-marker=%x", "%x is sbatch's pattern"},
        {"--resume-marker=done-%{rank}", "takes no placeholders"},
        {"--report=%{jobid}.json", "%{jobid} stays as it is"},
        {"--log-dir=$SCRATCH/logs", "a variable that no shell has expanded"},
        {"--report=-", "a dash at its start"},
        {"--log-dir=logs\r", "white space at an end"},
        {"--unset=A,B", "takes 'A,B' as the name of one variable"},
        {"--env=A=$B,*", NULL},
        {"--show-ranks=4,6-99999999999999999999", "the job's last rank is 3"},
        {"--show-ranks=3-7", NULL},
        {"--report=%{job.json", "stays as it is"},
        {"--report=%{job}-%{seed}-%{array_task}-%%{x}-%%j-50%-%20dir%", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(WORDS(cases[i][0])), 1);
        assert_note(cases[i][1]);
    }
    options.command = WORDS("true", "python");
    assert_note("a switch takes no value");
    options_free(&options);
}

TEST(a_value_is_read_as_a_shell_would_or_gets_a_note)
{
    /* As it is typed, as it is read, and the note. */
    const char *const cases[][3] = {
        {"A=\"{\\\"k\\\":1}\"", "A={\"k\":1}", NULL},
        {"A={\\\"k\\\":1}", "A={\"k\":1}", NULL},
        {"A='it'\\''s'", "A=it's", NULL},
        {"A=a\\ b\\#\\;\\$c", "A=a b#;$c", NULL},
        {"A=\"\\\\ \\$b \\d+ 5$ ~\\\\\"", "A=\\ $b \\d+ 5$ ~\\", NULL},
        {"A='\\\"$b\\\\~\\'", "A=\\\"$b\\\\~\\", NULL},
        {"A=a~b", "A=a~b", NULL},
        {"A=\\d+", "A=\\d+", "a backslash stays"},
        {"A=\\\\host\\\\", "A=\\\\host\\\\", "a backslash stays"},
        {"A=\"C:\\dir\\\"", "A=C:\\dir\\", "before the closing quote"},
        {"A=$A:/b", "A=$A:/b", "are not expanded"},
        {"A=\"${B}\"", "A=${B}", "are not expanded"},
        {"A=/a:~/b", "A=/a:~/b", "~ is not expanded"},
        {"A=\xe2\x80\x9cx\xe2\x80\x9d", "A=\xe2\x80\x9cx\xe2\x80\x9d", "curly quotes"},
    };

    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct text line = {0};
        text_add(&line, "--env %s", cases[i / 2][0]);
        options_free(&options);
        assert_int_equal(
            i % 2 ? read_conf(line.data) : sources_read_variable(&options, line.data, &err), 0);
        assert_string_equal(options.env_edits.items[0], cases[i / 2][1]);
        assert_note(cases[i / 2][2]);
        text_free(&line);
    }
    assert_int_equal(sources_read_variable(&options, "-q \\\n --port 2\\\n0 \\\r\n", &err), 0);
    assert_int_equal(options.port, 20);
    assert_int_equal(read_conf("--env A=\"a\\\"b"), -1);
    options_free(&options);
}

static int read_all(const char *conf_path, char *const *variables, char *const *arguments)
{
    struct strlist env = list_of(variables);

    options_free(&options);
    int result = sources_read_all(&options, conf_path, &env, arguments, &err);
    strlist_free(&env);
    return result;
}

TEST(a_tilde_in_a_path_is_a_home_directory)
{
    assert_int_equal(read_all("", WORDS("HOME=/h", "RANKUP_OPTIONS=--log-dir ~ --nccl=~/n.so"),
                              WORDS("--report=~/~", "--topology=~root/t", "--resume=./~", "x")),
                     0);
    assert_string_equal(options.watch.log_dir, "/h");
    assert_string_equal(options.nccl, "/h/n.so");
    assert_string_equal(options.watch.report, "/h/~");
    assert_true(starts_with(options.place.topology, getpwnam("root")->pw_dir));
    assert_string_equal(options.resume, "./~");
    assert_note(NULL);
    assert_int_equal(read_all("", WORDS("HOME="), WORDS("--log-dir=~", "x")), 0);
    assert_string_equal(options.watch.log_dir, getpwuid(getuid())->pw_dir);
    assert_int_equal(read_all("", NULL, WORDS("--resume=~no-such-user/*", "x")), -1);
    assert_contains(err.text, "no home directory is known for ~no-such-user;");
    options_free(&options);
}

TEST(each_limit_holds_at_its_edge)
{
    char *const cases[][3] = {
        {"-n", "1024", "1025"},
        {"--restarts", "10000", "10001"},
        {"--gpus-per-rank", "256", "257"},
        {"--threads", "65536", "65537"},
        {"--port", "65532", "65533"},
        {"--seed", "4294967295", "4294967296"},
        {"--seed", "0", "-1"},
        {"--grace", "1000h", "3600000.001"},
        {"--hang-timeout", "60000m", "1001h"},
        {"--start-timeout", "0.0001", "0.0"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(WORDS(cases[i][0], cases[i][1])), 2);
        assert_int_equal(parse(WORDS(cases[i][0], cases[i][2])), -1);
        assert_contains(err.text, cases[i][2]);
    }
}

TEST(a_conf_of_one_mebibyte_is_read_to_its_end)
{
    FILE *file = tmpfile();
    char path[64];

    assert_true(format_into(path, sizeof(path), "/proc/self/fd/%d", fileno(file)));
    for (int line = 0; line < 1 << 16; line++)
        assert_int_equal(fprintf(file, "--env A%05d=xy\n", line), 16);
    assert_int_equal(fflush(file), 0);
    assert_int_equal(read_all(path, NULL, WORDS("x")), 0);
    assert_string_equal(options.env_edits.items[65535], "A65535=xy");
    assert_int_equal(fputc('\n', file), '\n');
    assert_int_equal(fflush(file), 0);
    assert_int_equal(read_all(path, NULL, WORDS("x")), -1);
    assert_contains(err.text, path);
    assert_int_equal(fclose(file), 0);
    options_free(&options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_end_at_the_first_word_that_is_not_one),
        cmocka_unit_test(the_last_wins_and_switches_have_a_no_form),
        cmocka_unit_test(each_mistake_gets_its_own_message),
        cmocka_unit_test(conf_reads_the_same_however_it_was_saved),
        cmocka_unit_test(conf_values_keep_their_spaces_and_hashes),
        cmocka_unit_test(conf_errors_name_the_line),
        cmocka_unit_test(the_variable_is_split_like_a_shell_line_without_expansion),
        cmocka_unit_test(random_conf_files_fail_cleanly_or_parse),
        cmocka_unit_test(a_value_that_may_be_a_slip_gets_a_note),
        cmocka_unit_test(a_value_is_read_as_a_shell_would_or_gets_a_note),
        cmocka_unit_test(a_tilde_in_a_path_is_a_home_directory),
        cmocka_unit_test(each_limit_holds_at_its_edge),
        cmocka_unit_test(a_conf_of_one_mebibyte_is_read_to_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
