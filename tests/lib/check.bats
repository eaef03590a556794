#!/usr/bin/env bats
# rankup-check and --check on one node.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load doubles

# assert_unsound STATUS TEXT: the check failed, said TEXT once, and no COMMAND has left its mark.
assert_unsound() {
    assert_status "$1"
    # A watcher quotes a failed engine's last words.
    stderr=$(grep -v '^rankup:   |' <<<"$stderr")
    assert_said 1 "the check failed"
    assert_said 1 "$2"
    run ! ls ran.*
}

@test "without GPUs it says once that NCCL was not run, and starts the command" {
    launch rankup -n 2 --check printenv RANK
    assert_lines 0 1
    assert_said 1 "2 ranks on 1 node passed: identity, binding, reachability. NCCL was not run: no rank has a GPU"
    assert_said 0 warning
}

@test "a sound job's measurements" {
    use_doubles
    launch rankup -n 2 --check
    assert_status 0
    assert_said 1 "GPUs, and an all-reduce with NCCL 2.28.9"
    assert_has "$output" "rank 1 on $HOST: GPU 1 (0000:18:00.0) copies to the host at 25 GB/s"
    # The double's bus carries 100 GB/s.
    assert_has "$(tr -s ' ' <<<"$output")" " 134217728 1342.2 100.00"
}

@test "the engine gets its stdout, its stdin and the keeper's id, unspent" {
    use_doubles
    launch rankup -n 2 -v --check sh -c 'cat; "$0" own-comm | sed "s/ .* / /"' "$ENGINE" <<<input
    assert_lines input "id keeper" "id keeper" "sum 3" "sum 3"
    assert_has "$stderr" "bus GB/s"
}

@test "it can run twice in a task, and checks all of a launcher's GPUs" {
    use_doubles
    launch rankup -n 2 sh -c 'rankup-check -q && rankup-check --QUIET --nccl=Off'
    assert_said 2 passed
    assert_said 1 "NCCL was not run: --nccl is off"
    CUDA_VISIBLE_DEVICES=0,1 launch rankup --per-node -v --check sh -c 'echo "${RANK-none}"'
    assert_lines none
    assert_has "$stderr" "GPU 1 (0000:18:00.0) copies from the host"
}

@test "a corrupt, full or wrong GPU is named, and the command starts nowhere" {
    local case
    use_doubles
    for case in \
        "cudaMemcpy:corrupt=GPU 1 gives back other data" \
        "cudaMalloc:fail=GPU 1: cudaMalloc failed: out of memory" \
        "cudaSetDevice:fail=cannot use GPU 1"; do
        DOUBLE_FAULTS=1:${case%%=*} launch rankup -n 2 --check touch 'ran.%{rank}'
        assert_unsound 125 "rank 1 on $HOST: ${case#*=}"
    done
    DOUBLE_GPUS="0000:18:00.0 0000:10:00.0" launch rankup -n 2 --check touch 'ran.%{rank}'
    assert_unsound 125 "GPU 1 is at 0000:10:00.0, but rankup planned the one at 0000:18:00.0"
}

@test "a GPU that is slow twice is a warning, and under --strict a fault" {
    local slow="rank 1 on $HOST: GPU 1 (0000:18:00.0) copies from the host at 12.5 GB/s, where its peers reach 25"
    use_doubles
    export CUDA_VISIBLE_DEVICES=0,1
    DOUBLE_FAULTS=1:cudaMemcpy:slow launch rankup -n 2 --check echo ran
    assert_lines ran ran
    assert_said 1 "warning: the check finds"
    assert_said 1 "$slow"
    DOUBLE_FAULTS=1:cudaMemcpy:slow launch rankup -n 2 rankup-check --strict
    assert_unsound 125 "$slow"
    DOUBLE_FAULTS=1:cudaMemcpy:slow-at-first launch rankup -n 2 rankup-check --strict
    assert_status 0
    assert_equal "$(grep -c 'the host at 25 GB/s' <<<"$output") $(grep -c 'the host at' <<<"$output")" "4 4"
}

@test "NCCL's own log reaches a file from every rank" {
    use_doubles
    NCCL_DEBUG=INFO launch rankup -n 2 --check true
    assert_equal "$(grep -c "the double's log of rank" <<<"$stderr")" 2
    NCCL_DEBUG=INFO DOUBLE_FAULTS=1:ncclAllReduce:corrupt launch rankup -n 2 --check
    assert_has "$output" "the double's log of rank 1"
}

@test "one wrong word in a sum is found" {
    use_doubles
    DOUBLE_FAULTS=1:ncclAllReduce:corrupt launch rankup -n 2 --check touch 'ran.%{rank}'
    assert_unsound 125 "ranks 0-1 on $HOST: an all-reduce of 2 ranks gives wrong sums"
}

# bats test_tags=heavy
@test "a rank that dies is named, and the others do not wait for it" {
    use_doubles
    DEADLINE=25 DOUBLE_FAULTS=1:cudaMalloc:crash launch rankup -n 2 --check touch 'ran.%{rank}'
    assert_status 125
    assert_said 1 "the job failed: rank 1 on $HOST cannot start: rankup-check died of signal 9"
    run ! ls ran.*
    within 20 count_is 0 rankup-check
}

# bats test_tags=heavy
@test "a rank that is stuck is named at the deadline, whatever --hang-timeout says" {
    use_doubles
    DOUBLE_FAULTS=1:cudaMalloc:hang launch rankup -n 2 --hang-timeout 1 --start-timeout 5 --check touch ran.0
    assert_unsound 124 "rank 1 on $HOST: stuck starting CUDA"
}

# bats test_tags=heavy
@test "a missing rank 0 is told once" {
    launch rankup -n 3 sh -c '[ "$RANK" = 0 ] || rankup-check --timeout 1 || echo $?'
    assert_lines 124 124
    assert_said 1 "rank 0 did not come to the check in time"
}

# bats test_tags=heavy
@test "SIGTERM ends a check that hangs" {
    local how
    use_doubles
    for how in --no-watch --watch --local-ranks=2; do
        rm -f meeting/*
        DOUBLE_FAULTS=0:cudaMalloc:hang in_background rankup "$how" --check touch ran
        within 60 test -s meeting/calls.0
        kill "$BACKGROUND"
        DEADLINE=25 finish
        assert_status 143
        within 20 count_is 0 rankup-check
        [[ ! -e ran ]]
    done
}

@test "the real libraries of the command's Python environment find no GPU where one was planned" {
    local python=$VIRTUAL_ENV/bin/python
    use_doubles
    # The doubles, which come later in the search, would pass. No machine has these GPUs.
    launch rankup -n 2 --check --env 'CUDA_VISIBLE_DEVICES=99%{rank}' "$python" -c 'open("ran.0", "w")'
    assert_unsound 125 "rank 1 on $HOST: cannot use GPU 1: cudaSetDevice failed"
    launch rankup rankup-check --nccl /absent/libnccl.so.2
    assert_unsound 125 "no /absent/libnccl.so.2 is found"
}

@test "a wrong binding is a warning, and under --strict a fault" {
    local unbind='[ "$RANK" = 0 ] || taskset -cp 0 $$ >/dev/null; exec rankup-check "$@"'
    launch taskset -c 0,1 rankup -n 2 --bind none sh -c "$unbind" sh
    assert_status 0
    assert_said 1 "rank 1 on $HOST: on CPUs 0, and not on the planned 0-1"
    launch taskset -c 0,1 rankup -n 2 --bind none sh -c "$unbind" sh --strict
    assert_unsound 125 "on CPUs 0, and not on the planned 0-1"
}

@test "mistakes in its options, and a missing rankup-check" {
    launch rankup-check --timeout soon
    assert_refused 125 "--timeout takes a duration"
    launch rankup-check --nccl
    assert_refused 125 "--nccl needs a value"
    launch rankup-check --nccls
    assert_refused 125 "unknown option '--nccls'"
    launch rankup-check
    assert_refused 125 "run 'rankup --check'"
    launch rankup -n 3 rankup-check --nccls
    assert_unsound 125 "ranks 0-2 on $HOST: unknown option"
    cp "$RANKUP_BUILD/rankup" .
    launch ./rankup -q --check echo ran
    assert_refused 125 "install it beside rankup"
}
