#!/usr/bin/env bats
# librankup and --check on several nodes of a real Slurm.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load doubles

# check NODES COMMAND...
check() {
    launch srun --mpi=pmix -K -w "n[1-$1]" -N"$1" --ntasks-per-node=2 --gres=gpu:2 rankup --check "${@:2}"
}

@test "the real libnccl's ids reach two nodes, beside MPI" {
    use_real_libraries
    build_mpi_sum
    launch srun --mpi=pmix -K -N2 rankup --nccl on --check sh -c \
        '"$0" id >"ids.$RANK" && ./mpi_sum && "$0" job id' "$ENGINE"
    assert_status 0
    assert_said 1 "2 ranks on 2 nodes passed"
    assert_has "$(<ids.0)" keeper
    cmp ids.0 ids.1
    assert_has "$output" "rank 1/2 local 0/1 node 1/2 devices"
    assert_equal "$(grep fresh <<<"$output" | uniq -c | awk '{ print $1 }')" 2
}

@test "a sound job starts everywhere, though the first node's command ends at once" {
    use_doubles
    check 3 -v printenv RANK
    assert_lines 0 1 2 3 4 5
    assert_said 1 "6 ranks on 3 nodes passed"
    assert_has "$stderr" "rank 4 on n3: the node all-reduces among its own GPUs at 100 GB/s"
    assert_has "$stderr" "rank 4 on n3: the node all-reduces with the better of two other nodes at 100 GB/s"
}

@test "a node that is slow on the network is named, and its neighbours are not" {
    use_doubles
    DOUBLE_FAULTS=3:ncclAllReduce:slow-link check 3 echo ran
    assert_all 6 ran
    assert_said 1 "rank 2 on n2: the node all-reduces with the better of two other nodes at 25 GB/s"
    assert_said 1 "where its peers reach"
}

@test "a node that is slow or wrong within is named" {
    local strictly=(srun --mpi=pmix -K -w "n[1-2]" -N2 --ntasks-per-node=2 --gres=gpu:2 rankup rankup-check --strict)
    use_doubles
    DOUBLE_FAULTS=3:ncclAllReduce:slow launch "${strictly[@]}"
    assert_status 125
    assert_has "$stderr" "rank 2 on n2: the node all-reduces among its own GPUs at 25 GB/s, where its peers"
    DOUBLE_FAULTS=3:ncclAllReduce:slow-at-first launch "${strictly[@]}"
    assert_status 0
    DOUBLE_FAULTS=3:ncclAllReduce:corrupt check 2 echo ran
    assert_equal "$output" ""
    assert_said 1 "ranks 2-3 on n2: an all-reduce of 2 ranks gives wrong sums"
    assert_said 1 "wrong sums"
}

@test "a node without its GPUs is named, and without -K all ranks still end" {
    use_doubles
    launch srun --mpi=pmix -w n1,n2 -N2 --gres=gpu:1 sh -c \
        '[ "$SLURM_NODEID" = 0 ] || export CUDA_VISIBLE_DEVICES=; exec rankup --check echo ran'
    assert_status 125
    assert_equal "$output" ""
    assert_said 1 "rank 1 on n2: no GPU, unlike other ranks"
}
