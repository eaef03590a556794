# Shared by all bats tests. `./dev test` puts rankup and PyTorch's python first in PATH.
# shellcheck disable=SC2034 # the tests use these variables

bats_require_minimum_version 1.8.0

ROOT=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
PROGRAMS=$ROOT/tests/programs
TRAIN=$ROOT/contrib/examples/train.py
DENY=${RANKUP_BUILD:?run the tests with ./dev}/tests/programs/deny

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    # Marks this test's processes, so that no other is ever counted or signalled.
    export TEST_MARK=$BATS_TEST_TMPDIR
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    # The tests mean the same on a machine that has GPUs.
    export CUDA_VISIBLE_DEVICES=
    unset "${!RANKUP_O@}" "${!NCCL_@}" OMP_NUM_THREADS
}

in_cluster() {
    [[ ${SLURM_CONF-} == /run/cluster/* ]]
}

teardown() {
    local pid
    if in_cluster; then
        scancel --quiet --signal=KILL --full --partition=all || :
    fi
    for pid in $(marked '.*'); do kill -KILL "$pid" 2>/dev/null || :; done
    # A step that is killed while a task connects to PMIx can take Slurm 100 s to complete.
    if in_cluster; then within 150 queue_is_empty; fi
}

# queue_is_empty [SQUEUE-OPTION]...
# shellcheck disable=SC2120 # within passes them
queue_is_empty() {
    [[ -z $(squeue --noheader "$@") ]]
}

# A job is still completing when its srun has returned, and would push the next onto other nodes.
await_completions() {
    if in_cluster; then within 60 queue_is_empty --states=COMPLETING; fi
}

sbatch() {
    await_completions && command sbatch "$@"
}

job_is() {
    [[ $(squeue --noheader --jobs="$1" --format=%T) == "$2" ]]
}

has_restarts() {
    [[ $(scontrol show job "$1") == *"Restarts=$2 "* ]]
}

# release_requeued JOB [SETTING]...: a requeued job may not start again for two minutes, unless it
# is told to. Within the second in which it ended, slurmd would refuse its credential.
release_requeued() {
    within 120 has_restarts "$1" 1 && within 60 job_is "$1" PENDING &&
        within 5 eval "((EPOCHSECONDS > $EPOCHSECONDS))" &&
        scontrol update JobId="$1" StartTime=now "${@:2}"
}

# Sets output, lines and stderr from two files with this prefix, and shows them if the test fails.
collect() {
    output=$(<"$1out")
    stderr=$(<"$1err")
    mapfile -t lines <"$1out"
    printf 'status: %s\nstdout:\n%s\nstderr:\n%s\n' "$status" "$output" "$stderr"
}

# launch COMMAND...: like bats' run, with a deadline, and with stdout and stderr apart.
launch() {
    local files=$BATS_TEST_TMPDIR/.launch.
    await_completions
    echo "\$ $*"
    status=0
    timeout --kill-after=5 "${DEADLINE:-120}" "$@" >"${files}out" 2>"${files}err" 3>&- || status=$?
    collect "$files"
}

# Ends the test. It serves where a plain `!` or `||` would slip past errexit.
flunk() {
    echo "FAILED: $*" >&2
    return 1
}

assert_status() {
    [[ $status == "$1" ]] || flunk "the status is $status, not $1"
}

assert_equal() {
    [[ $1 == "$2" ]] || flunk $'got:\n'"$1"$'\nwanted:\n'"$2"
}

# assert_lines LINE...: stdout is exactly these lines, in any order.
assert_lines() {
    assert_equal "$(sort <<<"$output")" "$(printf '%s\n' "$@" | sort)"
}

assert_has() {
    [[ $1 == *"$2"* ]] || flunk "no '$2' in: $1"
}

# assert_said COUNT TEXT: rankup printed that many lines that hold TEXT.
assert_said() {
    local count
    count=$(grep '^rankup:' <<<"$stderr" | grep -cF -- "$2") || :
    [[ $count == "$1" ]] || flunk "$count lines say '$2', not $1"
}

# assert_refused STATUS TEXT: one message, which holds TEXT, and no engine has printed anything.
assert_refused() {
    assert_status "$1"
    assert_said 1 "$2"
    assert_equal "$(grep -E '^rankup: [^ ]+( rank [0-9]+)?: ' <<<"$stderr" | grep -vc 'still waiting')" 1
    assert_equal "$output" ""
}

# assert_report JQ-FILTER JSON: of the file r.json.
assert_report() {
    assert_equal "$(jq -c "$1" r.json)" "$2"
}

# within SECONDS COMMAND...: polls until COMMAND succeeds.
within() {
    local deadline=$((${EPOCHREALTIME//[.,]/} + $1 * 1000000))
    until "${@:2}"; do
        ((${EPOCHREALTIME//[.,]/} < deadline)) || flunk "not within $1 s: ${*:2}" || return
        sleep 0.05
    done
}

# marked NAME: the pids of this test's living processes whose name matches.
marked() {
    pgrep -x "$1" | sed 's|.*|/proc/&/environ|' | xargs -r grep -lszxF "TEST_MARK=$TEST_MARK" |
        cut -d / -f 3
}

# count_is COUNT NAME
count_is() {
    [[ $(marked "$2" | wc -l) == "$1" ]]
}

# in_background COMMAND...: its output goes to the files out and err. `finish` collects it.
in_background() {
    await_completions
    # Here, since the test may read them before the child has opened them.
    rm -f out err && touch out err
    "$@" >out 2>err 3>&- &
    BACKGROUND=$!
}

has_ended() {
    ! kill -0 "$1" 2>/dev/null
}

finish() {
    within "${DEADLINE:-60}" has_ended "$BACKGROUND"
    status=0
    wait "$BACKGROUND" || status=$?
    collect ./
}

# finish_counting RANK...: each of these ranks of count_signals.py has had its signal exactly once.
finish_counting() {
    local rank
    for rank; do within 30 test -e "got.$rank"; done
    # A second one would be passed on within a quarter of a second, if at all.
    sleep 1
    touch enough
    finish
    assert_lines "${@/%/ got 1}"
}

has_lines() {
    (($(wc -l <out) >= $1))
}

# launch_heterogeneous CONDITION COMMAND...: runs COMMAND until CONDITION holds of the files out and
# err. After a heterogeneous step with PMIx, srun 22.05 may never return, with or without rankup.
launch_heterogeneous() {
    in_background "${@:2}"
    within 120 eval "$1" || :
    scancel --partition=all
    kill -KILL "$BACKGROUND" 2>/dev/null || :
    finish
}

# fixture NAME: writes NAME.xml; tests/unit/fixture.c describes the machines.
fixture() {
    "$RANKUP_BUILD/tests/programs/make_topology" "$1" >"$1.xml"
}

# Slurm's default for a fence without data lets each node go on alone, and Open MPI 4 crashes on a
# message that comes early in MPI_Init, with or without rankup.
use_ring_fences() {
    export SLURM_PMIX_FENCE=ring
}

build_mpi_sum() {
    use_ring_fences
    mpicc -o mpi_sum "$PROGRAMS/mpi_sum.c"
}

# An engine that prints its rank, and the mask and memory policy that the kernel reports.
# shellcheck disable=SC2016
SHOW_BINDING='echo "${RANK-$SLURM_PROCID} $(sed -n "s/^Cpus_allowed_list:\s*//p" /proc/$$/status)" \
    "$(head -n 1 /proc/$$/numa_maps | cut -d " " -f 2)"'
