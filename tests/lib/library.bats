#!/usr/bin/env bats
# librankup under a real rankup and keeper, with the real libnccl where that needs no GPU.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load doubles

# ranks N SCRIPT: SCRIPT runs in each rank, with the engine as $0. One rank's failure ends no other.
ranks() {
    launch rankup -n "$1" "${@:3}" sh -c "$2; true" "$ENGINE"
}

@test "ranks, sizes and devices" {
    use_doubles
    launch rankup -n 2 --gpus-per-rank 2 "$ENGINE" job
    assert_lines "rank 0/2 local 0/2 node 0/1 devices 0 1" "rank 1/2 local 1/2 node 0/1 devices 2 3"
    launch rankup -n 2 --visible-gpus own "$ENGINE" job
    assert_lines "rank 0/2 local 0/2 node 0/1 devices 0" "rank 1/2 local 1/2 node 0/1 devices 0"
}

@test "without rankup it is a job of one, and several unlinked tasks are refused" {
    use_doubles
    launch "$ENGINE" job comm beat
    assert_lines "rank 0/1 local 0/1 node 0/1 devices" "sum 1"
    assert_equal "$stderr" ""
    SLURM_STEP_NUM_TASKS=2 launch "$ENGINE" job
    assert_has "$output" "error 125: SLURM_STEP_NUM_TASKS is 2 but RANK is not set"
    RANK=1 WORLD_SIZE=2 launch "$ENGINE" comm
    assert_has "$output" "error 125: RANKUP_KEEPER is not set"
    RANK=1 WORLD_SIZE=2 RANKUP_KEEPER=nonsense launch "$ENGINE" comm
    assert_has "$output" "error 125: RANKUP_KEEPER is not 'ADDRESS PORT SECRET'"
}

@test "the real libnccl: the keeper's id serves once, also across programs, and all ranks agree" {
    use_real_libraries
    ranks 3 '"$0" id id >"ids.$RANK"; "$0" id >>"ids.$RANK"' --nccl on
    assert_equal "$(cut -d' ' -f3 ids.0 | xargs)" "keeper fresh fresh"
    assert_equal "$(sort -u ids.0 | wc -l)" 3
    cmp ids.0 ids.1
    cmp ids.0 ids.2
}

@test "the real libnccl makes a fresh id where the keeper has another version, or none" {
    use_real_libraries
    ranks 2 'RANKUP_NCCL_VERSION=22005 "$0" id' --nccl on
    assert_all 2 "id $(cut -d' ' -f2 <<<"${lines[0]}") fresh"
    ranks 2 '"$0" id' --nccl off
    assert_all 2 "id $(cut -d' ' -f2 <<<"${lines[0]}") fresh"
}

@test "the real libraries' failures come back as values" {
    use_real_libraries
    ranks 2 '"$0" comm'
    assert_has "${lines[0]}" "error 125: rank 0 on $HOST: cannot use GPU 0: cudaSetDevice failed: "
    assert_all 2 "${lines[0]}"
    ranks 2 'NCCL_SOCKET_IFNAME==absent "$0" id' --nccl off
    assert_has "${lines[0]}" "error 125: rank 0 on $HOST: ncclGetUniqueId failed: "
    assert_all 2 "${lines[0]}"
    echo NCCL_COMM_ID=127.0.0.1:1 >nccl.conf
    ranks 2 'NCCL_CONF_FILE=nccl.conf "$0" id' --nccl off
    assert_has "${lines[1]}" "NCCL_COMM_ID is set"
}

@test "a communicator: the device, its address, the keeper's id, and then a fresh one" {
    use_doubles
    launch rankup -n 3 "$ENGINE" comm comm
    assert_all 6 "sum 6"
    assert_equal "$(head -n 2 meeting/calls.2)" $'cudaSetDevice 2\ncudaDeviceGetPCIBusId 2'
    assert_equal "$(grep nccl meeting/calls.2)" \
        $'ncclCommInitRank 2 of 3 on 2, id by rankup.0\nncclCommInitRank 2 of 3 on 2, id by engine.0'
}

@test "an id for the engine's own ncclCommInitRank, and the example" {
    use_doubles
    ranks 2 '"$0" own-comm | grep -v ^id; "${0%/*}/all_reduce"'
    assert_lines "sum 3" "sum 3" "rank "{0,1}" of 2 has the sum 3"
}

@test "an engine whose CUDA runtime cannot be found by name gets its device through the driver" {
    use_doubles
    launch rankup -n 2 "$ENGINE-no-runtime" comm
    assert_all 2 "sum 3"
    assert_calls 1 "cuCtxSetCurrent 1" "ncclCommInitRank 1 of 2 on 1, id by rankup.0"
    DOUBLE_GPUS=0000:10:00.0 ranks 2 '"$0-no-runtime" comm'
    assert_has "${lines[0]}" "rank 1 on $HOST: cannot use GPU 1: cuDeviceGet failed: invalid device"
}

@test "a GPU other than the planned one fails all ranks, before any calls NCCL" {
    use_doubles
    DOUBLE_GPUS="0000:10:00.0 0000:ab:00.0 0000:20:00.0" ranks 3 '"$0" comm'
    assert_has "${lines[0]}" \
        "error 125: rank 1 on $HOST: GPU 1 is at 0000:AB:00.0, but rankup planned the one at 0000:18:00.0"
    assert_all 3 "${lines[0]}"
    run ! grep nccl meeting/calls.*
}

@test "ranks with different versions of NCCL are named" {
    use_doubles
    ranks 3 '[ "$RANK" != 1 ] || export DOUBLE_NCCL_VERSION=22707; "$0" comm'
    assert_has "${lines[0]}" "|ranks 0,2 on $HOST: NCCL 2.28.9|rank 1 on $HOST: NCCL 2.27.7"
    assert_all 3 "${lines[0]}"
}

# bats test_tags=heavy
@test "missing ranks are named at rank 0's deadline, and a late one hears the same" {
    use_doubles
    ranks 5 'case $RANK in 1) exit ;; 3) until [ -e done ]; do sleep 0.1; done ;; esac
        "$0" $((RANK ? 3 : 5)) id; touch done'
    assert_all 4 "error 124: ranks 1,3: did not come for an NCCL id in time; look for errors there"
}

# bats test_tags=heavy
@test "a rank 0 that comes after the others gave up does not go on alone" {
    use_doubles
    ranks 2 'until [ "$RANK" = 1 ] || [ -e done ]; do sleep 0.1; done; "$0" 1 comm; touch done'
    assert_lines "error 124: "{"","rank 1 on $HOST: "}"rank 0 did not come for an NCCL id in time; look for errors on its node"
}

# bats test_tags=heavy
@test "NCCL's failure has its detail, and the peer that it leaves waiting has a deadline" {
    use_doubles
    DOUBLE_FAULTS=1:ncclCommInitRank:fail ranks 2 '"$0" id >/dev/null; "$0" 2 comm'
    assert_has "$output" \
        "error 125: rank 1 on $HOST: ncclCommInitRank failed: unhandled system error: the double's detail"
    assert_has "$output" "error 124: rank 0 on $HOST: NCCL's start does not finish"
}

@test "after a restart the keeper's id is new, and unspent" {
    use_real_libraries
    launch rankup -n 2 --nccl on --restarts 1 sh -c \
        '"$0" id >>"ids.$RANK"; "$0" id >/dev/null; [ "$RANK$TORCHELASTIC_RESTART_COUNT" != 00 ]' "$ENGINE"
    assert_status 0
    assert_equal "$(sort -u ids.0 | grep -c keeper)" 2
    cmp ids.0 ids.1
}

# bats test_tags=heavy
@test "a keeper whose board is full says so, and is not taken for lost" {
    use_doubles
    launch rankup sh -c 'python "$1" fill && "$0" id' "$ENGINE" "$PROGRAMS/kvs_clients.py"
    assert_equal "${lines[0]}" "a value may have 1 MiB at most"
    assert_equal "${lines[1]}" "255 MiB"
    assert_has "${lines[2]}" "error 125: rank 0 on $HOST: the job's keeper refuses: the keeper holds 256 MiB of values at most; make fewer"
}

@test "the longest time-out is still a time in the future" {
    use_doubles
    launch rankup -n 2 "$ENGINE" 4294967295 comm
    assert_all 2 "sum 3"
}

@test "a keeper that has ended is an error" {
    use_doubles
    launch rankup sh -c 'echo "$RANKUP_KEEPER"'
    within 20 count_is 0 rankup-keeper
    RANK=1 WORLD_SIZE=2 RANKUP_KEEPER=$output launch "$ENGINE" id
    assert_has "$output" "error 124: rank 1 on $HOST: cannot use the job's keeper at 127.0.0.1 port"
}

# bats test_tags=heavy
@test "from 128 ranks up, init is scalable if NCCL has that" {
    use_doubles
    launch rankup -n 129 --share-gpus sh -c '"$0" comm && LD_LIBRARY_PATH=${0%/*}/old:$LD_LIBRARY_PATH "$0" comm' "$ENGINE"
    assert_all 258 "sum 8385"
    assert_equal "$(grep nccl meeting/calls.128 | sed 's/ on [0-9]//')" "$(printf '%s\n' \
        "ncclCommInitRankScalable 128 of 129, id "{"0 by rankup.0","1 by engine.65"} \
        "ncclCommInitRank 128 of 129, id by engine.0")"
}

# bats test_tags=heavy
@test "heartbeats keep a silent job alive" {
    use_doubles
    launch rankup -n 2 --hang-timeout 2 sh -c 'for _ in $(seq 15); do "$0" beat; sleep 0.2; done' "$ENGINE"
    assert_status 0
    RANKUP_HEARTBEAT_FILE=absent launch "$ENGINE" beat
    assert_has "$output" "error 125: cannot touch RANKUP_HEARTBEAT_FILE"
}
