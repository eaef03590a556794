#include "unit.h"

#include "engine/engine.h"
#include "engine/launchers.h"
#include "engine/placeholders.h"
#include "options/sources.h"

static struct engine engine;
static struct error err;

static const struct rank_info rank_5 = {
    .rank = 5,
    .world_size = 8,
    .local_rank = 1,
    .local_world_size = 4,
    .node_rank = 1,
    .nodes = 2,
    .interface = "ib0",
    .job.master_addr = "fd00::1",
    .job.master_host = "n1",
    .job.master_port = 4000,
    .job.ids = {.job = "7", .step = "0", .run_id = "7.0-ab"},
};

static void prepare(struct rank_info rank_info, char *const *arguments, char *const *variables)
{
    struct strlist inherited = list_of(variables);
    struct options options;
    json_t *placement =
        json_loads("{\"cpus\":\"4-7\",\"cores\":4,\"gpus\":[{\"index\":1}],\"nics\":[\"a\",\"b\"],"
                   "\"env\":{\"CUDA_VISIBLE_DEVICES\":\"2,3\",\"HIP_VISIBLE_DEVICES\":null}}",
                   0, NULL);

    rank_info.placement = placement;
    options_init(&options);
    assert_true(options_parse(&options, arguments, &err) >= 0);
    options.command = WORDS("/bin/sh");
    assert_int_equal(engine_prepare(&engine, &rank_info, &options, &inherited, &err), 0);
    options_free(&options);
    strlist_free(&inherited);
    json_decref(placement);
}

static void assert_environment(char *const *expected)
{
    for (; *expected; expected++) {
        char name[64];
        const char *value = strchr(*expected, '=');
        (void)format_into(name, sizeof(name), "%.*s", (int)strcspn(*expected, "="), *expected);
        const char *got = env_get(&engine.env, name);
        if (!value != !got || (value && strcmp(value + 1, got) != 0))
            fail_msg("wanted %s, and it is %s", *expected, got ? got : "unset");
    }
}

TEST(identity_overwrites_stale_values)
{
    prepare(rank_5, WORDS("--"),
            WORDS("RANK=0", "MASTER_ADDR=old", "TORCHELASTIC_USE_AGENT_STORE=True",
                  "RANKUP_NCCL_ID=00", "RANKUP_SEED=1", "NCCL_COMM_ID=a:1",
                  "TORCHELASTIC_ERROR_FILE=/old", "HIP_VISIBLE_DEVICES=0", "PMIX_MCA_gds=ds21"));
    assert_environment(WORDS(
        "RANK=5", "WORLD_SIZE=8", "LOCAL_RANK=1", "LOCAL_WORLD_SIZE=4", "GROUP_RANK=1",
        "GROUP_WORLD_SIZE=2", "ROLE_RANK=5", "ROLE_NAME=default", "ROLE_WORLD_SIZE=8",
        "NODE_RANK=1", "LOCAL_SIZE=4", "CROSS_RANK=1", "CROSS_SIZE=2", "MASTER_ADDR=fd00::1",
        "MASTER_PORT=4000", "TORCHELASTIC_RESTART_COUNT=0", "TORCHELASTIC_MAX_RESTARTS=0",
        "TORCHELASTIC_RUN_ID=7.0-ab", "TORCHELASTIC_USE_AGENT_STORE=False", "PMIX_MCA_gds=hash",
        "RANKUP_LOCAL_RANK=1", "RANKUP_DEVICES=1", "RANKUP_CPUS=4-7", "RANKUP_NICS=a,b",
        "CUDA_VISIBLE_DEVICES=2,3", "HIP_VISIBLE_DEVICES", "RANKUP_NCCL_ID", "RANKUP_NCCL_VERSION",
        "RANKUP_SEED", "NCCL_COMM_ID", "TORCHELASTIC_ERROR_FILE"));
}

TEST(defaults_yield_to_the_user)
{
    char *const *own =
        WORDS("PYTHONUNBUFFERED=", "CUDA_DEVICE_ORDER=FASTEST_FIRST",
              "TORCH_NCCL_ASYNC_ERROR_HANDLING=0", "OMP_NUM_THREADS=3", "GLOO_SOCKET_IFNAME=x",
              "NCCL_SOCKET_IFNAME=y", "JAX_COORDINATOR_ADDRESS=z:1", "JAX_LOCAL_DEVICE_IDS=0");

    prepare(rank_5, WORDS("--"), NULL);
    assert_environment(WORDS(
        "PYTHONUNBUFFERED=1", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "TORCH_NCCL_ASYNC_ERROR_HANDLING=1",
        "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=ib0", "JAX_COORDINATOR_ADDRESS=[fd00::1]:4003",
        "JAX_LOCAL_DEVICE_IDS=1", "NCCL_SOCKET_IFNAME", "OMP_PROC_BIND", "NCCL_IB_HCA"));
    prepare(rank_5, WORDS("--interface", "ib0"), own);
    assert_environment(own);
}

TEST(options_shape_the_environment)
{
    prepare(rank_5,
            WORDS("--interface=ib0", "--threads=cores", "--visible-gpus=own", "--env",
                  "RANK=r%{rank}", "--unset", "WORLD_SIZE", "--env", "A=1", "--unset", "A",
                  "--unset", "B", "--env", "B="),
            WORDS("OMP_NUM_THREADS=9"));
    assert_environment(WORDS("NCCL_SOCKET_IFNAME==ib0", "OMP_NUM_THREADS=4", "LOCAL_RANK=0",
                             "RANKUP_LOCAL_RANK=1", "RANK=r5", "WORLD_SIZE", "A", "B="));
}

TEST(a_launcher_gets_the_node_and_no_worker_identity)
{
    struct rank_info rank_info = rank_5;

    rank_info.per_node = true;
    prepare(rank_info, WORDS("--"), WORDS("RANK=3", "LOCAL_RANK=3"));
    assert_environment(WORDS("NODE_RANK=1", "MASTER_PORT=4000", "RANK", "LOCAL_RANK", "WORLD_SIZE",
                             "OMP_NUM_THREADS", "TORCHELASTIC_RUN_ID", "JAX_LOCAL_DEVICE_IDS"));
    engine_free(&engine);
}

TEST(placeholders_expand_and_all_else_passes)
{
    const char *const cases[][2] = {
        {"%{rank}/%{world_size}:%{local_rank}/%{local_world_size}", "5/8:1/4"},
        {"%{node_rank} %{nodes} [%{master_addr}]:%{master_port}", "1 2 [fd00::1]:4000"},
        {"%{job}.%{step} %{run_id} %{attempt}", "7.0 7.0-ab 0"},
        {"%{array_job}_%{array_task}", "7_0"},
        {"%%{rank} %%{ %%%{rank}", "%{rank} %{ %%{rank}"},
        {"${rank} {rank} %rank %{RANK} %{nope} %{rank %{} %% %s %", NULL},
        {"%{%{rank}}", "%{5}"},
        {"\xff\n\"'", NULL},
        {"", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strlist out = {0};
        assert_int_equal(placeholders_expand(&rank_5, WORDS((char *)cases[i][0]), true, &out, &err),
                         0);
        assert_string_equal(out.items[0], cases[i][cases[i][1] != NULL]);
        strlist_free(&out);
    }
}

TEST(a_placeholder_without_a_value_drops_its_flag_or_fails)
{
    struct strlist out = {0};

    assert_int_equal(placeholders_expand(&rank_5,
                                         WORDS("--a=%{resume}", "x", "-d=%{device}", "--s=%{seed}"),
                                         WORD_ARGUMENT, &out, &err),
                     0);
    assert_int_equal(out.count, 1);
    for (char *const *bad = WORDS("%{device}", "--d=cuda:%{device}", "--d=%{device}x",
                                  "d=%{device}", "--=%{device}");
         *bad; bad++) {
        assert_int_equal(placeholders_expand(&rank_5, WORDS(*bad), WORD_ARGUMENT, &out, &err), -1);
        assert_contains(err.text, "--flag=%{device}");
    }
    strlist_free(&out);
}

#define OWN "localhost,127.0.0.1,fd00::1,n1"

TEST(the_jobs_own_hosts_are_exempt_from_any_proxy)
{
    prepare(rank_5, WORDS("--"), WORDS("http_proxy=", "no_proxy=a"));
    assert_environment(WORDS("no_proxy=a", "NO_PROXY", "no_grpc_proxy"));
    for (char *const *proxy = WORDS("http_proxy=p", "HTTPS_PROXY=p", "ALL_PROXY=p", "grpc_proxy=p");
         *proxy; proxy++) {
        prepare(rank_5, WORDS("--"), WORDS(*proxy));
        assert_environment(WORDS(*proxy, "no_proxy=" OWN, "NO_PROXY=" OWN, "no_grpc_proxy"));
    }
    prepare(rank_5, WORDS("--env", "https_proxy=p"), WORDS("NO_PROXY=.site,", "no_grpc_proxy=n10"));
    assert_environment(
        WORDS("no_proxy=.site," OWN, "NO_PROXY=.site," OWN, "no_grpc_proxy=n10," OWN));
    prepare(rank_5, WORDS("--"),
            WORDS("http_proxy=p", "no_proxy=" OWN, "JAX_COORDINATOR_ADDRESS=[fd00::2]:9"));
    assert_environment(WORDS("no_proxy=" OWN ",fd00::2"));
    prepare(rank_5, WORDS("--"), WORDS("http_proxy=p", "no_proxy=*"));
    assert_environment(WORDS("no_proxy=*", "NO_PROXY", "no_grpc_proxy=*," OWN));
    prepare(rank_5, WORDS("--env", "no_proxy=a"), WORDS("http_proxy=p"));
    assert_environment(WORDS("no_proxy=a", "no_grpc_proxy=a," OWN));
    engine_free(&engine);
}

/* 1 for a launcher, 0 for none, and -1 for a note. */
static int evaluate_command(const char *line)
{
    struct strlist words = {0}, notes = {0};

    assert_int_equal(sources_split(line, &words, &err), 0);
    const struct options options = {.command = words.count ? words.items : WORDS("")};
    launchers_note_if_doubtful(&options, &notes);
    int verdict = launchers_per_node(&options) - (int)notes.count;
    strlist_free(&words);
    strlist_free(&notes);
    return verdict;
}

static void assert_commands(int wanted, char *const *lines)
{
    for (; *lines; lines++) {
        if (evaluate_command(*lines) != wanted)
            fail_msg("not %d: %s", wanted, *lines);
    }
}

TEST(a_launcher_behind_wrappers_is_a_launcher)
{
    assert_commands(
        1, WORDS("/usr/bin/env -i -u A B=/x - torchrun x.py", "env -S 'A=1 accelerate' launch x.py",
                 "uv --directory d run --frozen --with a -- torchrun",
                 "uv run -m torch.distributed.run",
                 "timeout -k 5 -sINT 1h nice -n 5 nice -5 python -m torch.distributed.run",
                 "conda run --no-capture-output -n e deepspeed",
                 "numactl -N 0 --membind=0 -l taskset -c 0-3 torchrun",
                 "apptainer exec --nv -B /a:/b --env A=1 x.sif accelerate launch",
                 "docker run --rm -it --gpus all -v a:b image stdbuf -oL torchrun",
                 "bash -euo pipefail -c 'cd d && A=$(echo b) exec torchrun x.py'",
                 "sh -c 'torchrun x.py 2>&1 | tee $RANKUP_SEED; echo done'",
                 "sh -c '# first\n. ./venv/bin/activate;\\\n \"torchrun\" x.py'",
                 "bash -lc 'exec \"$@\"' bash torchrun", "sh -c '$0 \"$@\"' accelerate launch",
                 "singularity exec x.sif bash -c \"uv run sh -c 'torchrun x.py'\""));
}

TEST(a_word_that_only_says_torchrun_is_no_launcher)
{
    assert_commands(
        0, WORDS("env A=torchrun python x.py torchrun", "env -u torchrun python", "env", "env -S",
                 "timeout 5", "conda run -n deepspeed python x.py --launcher deepspeed",
                 "uv run --with deepspeed x.py ds", "uv pip install deepspeed",
                 "uv run --frozen tool torchrun", "apptainer exec deepspeed python",
                 "./train.sh torchrun", "bash train.sh -c torchrun", "sh -c",
                 "sh -c 'python x.py' torchrun",
                 "sh -c 'echo \"a; torchrun\" $(date) torchrun # ; torchrun'",
                 "sh -c 'command -v torchrun; torchrun --help; python x.py \"$@\"' sh torchrun",
                 "sh -c 'sh -c \"$0\" \"$0\"' 'sh -c \"$0\" \"$0\"'"));
}

TEST(a_script_that_may_differ_by_rank_gets_a_note)
{
    assert_commands(-1, WORDS("sh -c 'torchrun --node-rank ${RANK} x.py'",
                              "sh -c 'if [ -e a ]; then torchrun x.py; fi'"));
}

TEST(the_refusal_keeps_the_wrapper)
{
    struct options options = {.command = WORDS("uv", "run", "torchrun", "--standalone", "x.py")};

    assert_int_equal(launchers_refuse(&options, false, 2, 1, &err), -1);
    assert_contains(err.text, "-K rankup uv run python x.py\n");
    assert_contains(err.text, "rankup uv run torchrun --nnodes %{nodes} ");
    options.command = WORDS("sh", "-c", "torchrun x.py");
    assert_int_equal(launchers_refuse(&options, false, 2, 1, &err), -1);
    assert_contains(err.text, "=1 rankup sh -c 'torchrun x.py'");
}

TEST(random_commands_are_judged_without_harm)
{
    static const char *const pieces[] = {
        "sh ", "-c ", "env ", "-S",       "uv run ", "torchrun ", "python ", "-m ",
        "-",   "$",   "(",    ")",        ";",       "$@",        "$0",      " ",
        "\\",  "\"",  "#",    "timeout ", "=",       "-o "};
    uint64_t seed = 3;
    int launchers = 0;

    for (int round = 0; round < 5000; round++) {
        struct text line = {0};
        text_add(&line, "sh -c '");
        for (int i = random_below(&seed, 10); i >= 0; i--)
            text_add(&line, "%s", pieces[random_below(&seed, COUNT_OF(pieces))]);
        text_add(&line, "'%s", round % 2 ? " sh torchrun" : "");
        launchers += evaluate_command(text_view(&line));
        text_free(&line);
    }
    assert_in_range(launchers, 100, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_overwrites_stale_values),
        cmocka_unit_test(defaults_yield_to_the_user),
        cmocka_unit_test(options_shape_the_environment),
        cmocka_unit_test(a_launcher_gets_the_node_and_no_worker_identity),
        cmocka_unit_test(placeholders_expand_and_all_else_passes),
        cmocka_unit_test(a_placeholder_without_a_value_drops_its_flag_or_fails),
        cmocka_unit_test(the_jobs_own_hosts_are_exempt_from_any_proxy),
        cmocka_unit_test(a_launcher_behind_wrappers_is_a_launcher),
        cmocka_unit_test(a_word_that_only_says_torchrun_is_no_launcher),
        cmocka_unit_test(a_script_that_may_differ_by_rank_gets_a_note),
        cmocka_unit_test(the_refusal_keeps_the_wrapper),
        cmocka_unit_test(random_commands_are_judged_without_harm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
