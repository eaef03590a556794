/* The pure parts of resuming: names, their order, placeholders, the job's clock and Slurm's words.
 */
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

#include "engine/checkpoint_names.h"
#include "engine/placeholder_notes.h"
#include "engine/placeholders.h"
#include "keeper/job_clock.h"
#include "keeper/slurm.h"
#include "util/compare.h"

static struct error err;

static void add_random_name(uint64_t *seed, struct text *name)
{
    static const char *const parts[] = {"step", "last", "-",  "_", "=", "/",  ".", ".pt", ".ckpt",
                                        "v",    "0",    "00", "1", "9", "10", "~", "A"};

    text_add(name, "%s", random_below(seed, 4) ? "c" : "./");
    for (int left = random_below(seed, 7); left > 0; left--)
        text_add(name, "%s", parts[random_below(seed, COUNT_OF(parts))]);
    text_add(name, "\n");
}

TEST(versions_are_in_the_order_of_sort)
{
    char path[] = "/tmp/rankup-names-XXXXXX", command[64], lines[2][64] = {""};
    struct text names = {0};
    int fd = mkstemp(path), count = 0;

    for (uint64_t seed = 1, round = 0; round < 20000; round++)
        add_random_name(&seed, &names);
    assert_int_equal(write(fd, names.data, names.length), names.length);
    assert_true(format_into(command, sizeof(command), "LC_ALL=C sort -V %s", path));
    FILE *sorted = popen(command, "r"); /* NOLINT(cert-env33-c) */
    for (char *line; (line = fgets(lines[count % 2], sizeof(lines[0]), sorted)); count++) {
        const char *previous = lines[1 - count % 2];
        line[strcspn(line, "\n")] = '\0';
        if (count && (version_compare(previous, line) > 0 || version_compare(line, previous) < 0))
            fail_msg("sort -V has %s before %s", previous, line);
    }
    assert_int_equal(count, 20000);
    assert_int_equal(pclose(sorted) | close(fd) | unlink(path), 0);
    text_free(&names);
}

TEST(temporary_names_are_told_from_those_that_only_look_so)
{
    for (char *const *name =
             WORDS("step-3.pt.tmp", "step-3.tmp.pt", "step-3_tmp", "step-3.pt.TMP.41",
                   "tmp-checkpoint-500", "3.orbax-checkpoint-tmp-17", "ckpt-1_temp",
                   "ckpt.tempstate123", "step-3.pt.part", "step-3.pt~", "temp_step-3",
                   "step=3-unfinished", "step-3.incomplete", "step-3.lock", "step-3.pt.4711");
         *name; name++)
        assert_true(name_is_temporary(*name, "*"));
    for (char *const *name = WORDS("step-3.pt", "attempt-3", "template-3.pt", "temp0.7-step-3.pt",
                                   "run_temp_0.07.pt", "part-0001", "model_new", "block-3",
                                   "temp=1.ckpt", "model.pt.100", "step-3.pth.tar");
         *name; name++)
        assert_false(name_is_temporary(*name, "*"));
    assert_false(name_is_temporary("/tmp/a.tmp/tmp_model-3", "/tmp/a.tmp/tmp_model-*"));
    assert_true(name_is_temporary("/tmp/tmp_model-3.tmp/", "/tmp/tmp_model-*/"));
    assert_true(name_is_temporary("c/step-3.tmp/model.pt", "c/*/model.pt"));
    assert_false(name_is_temporary("runs/tmp_test/model.pt", "runs/*/model.pt"));
}

TEST(twins_are_found_beside_the_matches)
{
    assert_int_equal(name_classify("ckpt.pt", "ckpt.pt"), NAME_MATCH);
    assert_int_equal(name_classify("step-3.tmp", "step-*"), NAME_TWIN);
    for (char *const *name = WORDS("ckpt.pt.tmp", "ckpt.tmp", "ckpt_tmp.pt", "tmp_ckpt.pt",
                                   ".ckpt.pt.a8x3", "ckpt.pt.4711", "ckpt.pt~");
         *name; name++)
        assert_int_equal(name_classify(*name, "ckpt.pt"), NAME_TWIN);
    assert_int_equal(name_classify(".tmpA8x3", "ckpt.pt"), NAME_ANONYMOUS);
    for (char *const *name = WORDS("notes.tmp", "ckpt.pt.lock", "ckpt.log", "best.pt", "tmp", "..");
         *name; name++)
        assert_int_equal(name_classify(*name, "ckpt.pt"), NAME_UNRELATED);
}

/* The words, joined by |, or "failed". */
static const char *expand(const char *resume, enum word_kind kind, char *const *words)
{
    static struct text joined;
    struct strlist out = {0};
    int result =
        placeholders_expand(&(struct rank_info){.job.resume = resume}, words, kind, &out, &err);

    text_free(&joined);
    for (size_t i = 0; i < out.count; i++)
        text_add(&joined, "%s%s", i ? "|" : "", out.items[i]);
    strlist_free(&out);
    return result < 0 ? "failed" : text_view(&joined);
}

TEST(any_program_can_be_told_of_its_checkpoint)
{
    char *const *words =
        WORDS("a=%{resume}", "+t.ckpt='%{resume}'", "--set=k=\"%{resume}\"", "--w=%{resume}/m.pt",
              "kept", "--init_from=%{if_resume:resume}", "%{if_resume:-r}",
              "%{if_resume:%{resume}}", "%{if_resume:d={a:%{rank}} e}!", "%%{if_resume:x}");

    for (enum word_kind kind = WORD_VARIABLE; kind <= WORD_ARGUMENT; kind++) {
        assert_string_equal(expand(NULL, kind, words), "kept|%{if_resume:x}");
        assert_string_equal(expand("%{rank}", kind, words),
                            "a=%{rank}|+t.ckpt='%{rank}'|--set=k=\"%{rank}\"|--w=%{rank}/m.pt|kept|"
                            "--init_from=resume|-r|%{rank}|d={a:0} e!|%{if_resume:x}");
    }
}

TEST(a_word_that_holds_more_than_the_checkpoint_is_not_dropped_in_silence)
{
    for (char *const *word = WORDS("%{resume}", "=%{resume}", "a=1,b=%{resume}", "a=x/%{resume}",
                                   "A=1 python t.py --c=%{resume}", "a=%{resume},b");
         *word; word++)
        assert_string_equal(expand(NULL, WORD_ARGUMENT, WORDS(*word)), "failed");
    assert_string_equal(expand(NULL, WORD_ARGUMENT, WORDS("sh", "-ec", "t %{if_resume:-r}")),
                        "failed");
    assert_string_equal(expand(NULL, WORD_ARGUMENT, WORDS("sh", "-c", "A=%{if_resume:r} t")),
                        "failed");
    assert_contains(err.text, "${RANKUP_RESUME:+TEXT}");
    assert_string_equal(expand(NULL, WORD_PATH, WORDS("a=%{resume}")), "failed");
}

static const char *notes_on(char *resume, char *word)
{
    static struct text joined;
    struct strlist notes = {0};

    placeholder_notes_list(&(struct options){.resume = resume, .command = WORDS("t", word)},
                           &notes);
    text_free(&joined);
    for (size_t i = 0; i < notes.count; i++)
        text_add(&joined, "%s\n", notes.items[i]);
    strlist_free(&notes);
    return text_view(&joined);
}

TEST(a_placeholder_that_is_nearly_right_is_pointed_out)
{
    for (char *const *word = WORDS("%{resum}", "%{Resume}", "%{ resume }", "-c=%{resume", "%{ckpt}",
                                   "{resume}", "${RESUME}", "%(resume)s", "--c=%resume");
         *word; word++)
        assert_contains(notes_on("c", *word), "did you mean %{resume}?");
    for (char *const *word =
             WORDS("%{if_resume}", "%{if-resume:x}", "%{ifresume:x}", "%{if_resume:x");
         *word; word++)
        assert_contains(notes_on("c", *word), "did you mean %{if_resume:TEXT}?");
    assert_contains(notes_on(NULL, "%{local-rank}"), "did you mean %{local_rank}?");
    for (char *const *word = WORDS("%{http_code}", "f'{resume}'", "%%{resum}", "%{rank}", "%{}");
         *word; word++)
        assert_string_equal(notes_on(NULL, *word), "");
    assert_string_equal(notes_on("c", "echo $RANKUP_RESUME"), "");
    assert_string_equal(notes_on("c", "%{if_resume:x}"), "");
    assert_contains(notes_on("c", "%%{resume}"), "only offered in RANKUP_RESUME");
    assert_contains(notes_on(NULL, "--c=%{resume}"), "without --resume GLOB");
}

/* When a deadline of a minute comes, if the watchers here are stopped for the first hour. */
static int64_t deadline_comes_at(bool others_answer, bool keeper_is_stopped, int *questions)
{
    struct job_clock clock = {0};
    int64_t now = 0;

    for (*questions = 0; job_clock_read(&clock, now) < MINUTE;) {
        now = later(job_clock_next_tick(&clock, MINUTE, now), keeper_is_stopped ? HOUR : 0);
        bool asks = job_clock_tick(&clock, now < HOUR, now);
        *questions += asks;
        if (asks && others_answer)
            job_clock_hear(&clock, ++now);
    }
    return now;
}

TEST(the_jobs_clock_stands_still_in_a_suspension_but_not_for_one_stopped_node)
{
    int questions;

    assert_in_range(deadline_comes_at(false, false, &questions), HOUR + MINUTE - SECOND,
                    HOUR + MINUTE);
    assert_int_equal(questions, 1);
    assert_int_equal(deadline_comes_at(false, true, &questions), HOUR + MINUTE);
    assert_in_range(deadline_comes_at(true, false, &questions), MINUTE, MINUTE + SECOND);
    assert_in_range(questions, 6, 15);
}

static struct slurm_answer parse(const char *state, const char *times)
{
    char shown[512];

    assert_true(format_into(shown, sizeof(shown),
                            "JobId=2 JobName=a Reason=TimeLimit\n   JobState=%s\n   "
                            "RunTime=23:59:00 TimeLimit=1-00:01:30 TimeMin=N/A\n   %s\n",
                            state, times));
    return slurm_parse_job(shown, 1);
}

TEST(slurms_words_tell_why_a_job_ends)
{
    static const char preempted[] = "SuspendTime=None\n   PreemptTime=2026-01-01T10:00:00";
    static const char resumed[] = "SuspendTime=2026-01-01T11:00:00 PreemptTime=2026-01-01T10:00:00";

    assert_int_equal(parse("SUSPENDED Reason=None", "").job, SLURM_RUNNING);
    assert_int_equal(parse("RUNNING Reason=None", "PreemptTime=None").cause, CAUSE_UNKNOWN);
    assert_int_equal(parse("RUNNING Reason=None", "").time_left, 150 * SECOND);
    assert_int_equal(parse("RUNNING Reason=None", preempted).cause, CAUSE_PREEMPTION);
    assert_int_equal(parse("COMPLETING Reason=None Restarts=1", resumed).cause, CAUSE_CANCELLATION);
    assert_int_equal(parse("COMPLETING Reason=None Restarts=2", "").cause, CAUSE_REQUEUE);
    assert_int_equal(parse("COMPLETING Reason=TimeLimit", "").cause, CAUSE_TIME_LIMIT);
    assert_int_equal(parse("COMPLETING Reason=RaisedSignal ExitCode=0:10", "").batch_signal, 10);
    assert_int_equal(slurm_parse_job("", 0).job, SLURM_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_are_in_the_order_of_sort),
        cmocka_unit_test(temporary_names_are_told_from_those_that_only_look_so),
        cmocka_unit_test(twins_are_found_beside_the_matches),
        cmocka_unit_test(any_program_can_be_told_of_its_checkpoint),
        cmocka_unit_test(a_word_that_holds_more_than_the_checkpoint_is_not_dropped_in_silence),
        cmocka_unit_test(a_placeholder_that_is_nearly_right_is_pointed_out),
        cmocka_unit_test(the_jobs_clock_stands_still_in_a_suspension_but_not_for_one_stopped_node),
        cmocka_unit_test(slurms_words_tell_why_a_job_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
