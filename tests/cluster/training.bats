#!/usr/bin/env bats
# PyTorch and Open MPI through rankup, on real Slurm.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

ALL_REDUCE=(rankup python "$BATS_TEST_DIRNAME/../programs/all_reduce.py")

assert_same_weights() {
    python -c '
import sys, torch
a, b = (torch.load(path)["model"] for path in sys.argv[1:])
torch.testing.assert_close(a, b, rtol=0, atol=1e-5)
assert len(a) == 4' "$@"
}

@test "DDP on 2 nodes x 2 ranks ends with the weights of one process" {
    launch srun --mpi=pmix -K -N2 --ntasks-per-node=2 rankup python "$TRAIN" --checkpoint four.pt
    assert_status 0
    assert_has "$output" "all 4 rank(s) on 2 host(s) hold the same weights"
    assert_equal "$(grep -c ^rankup: <<<"$stderr")" 1
    python "$TRAIN" --checkpoint one.pt
    assert_same_weights one.pt four.pt
}

@test "3+1+2 ranks" {
    printf '%s\n' n1 n1 n1 n2 n3 n3 >hosts
    SLURM_HOSTFILE=hosts launch srun --mpi=pmix -K -n6 -m arbitrary "${ALL_REDUCE[@]}"
    assert_lines "n1 rank "{"0/6 local 0","1/6 local 1","2/6 local 2"}"/3 node 0/3 master 10.77.0.1 sum 15" \
        "n2 rank 3/6 local 0/1 node 1/3 master 10.77.0.1 sum 15" \
        "n3 rank "{"4/6 local 0","5/6 local 1"}"/2 node 2/3 master 10.77.0.1 sum 15"
}

@test "-m cyclic" {
    launch srun --mpi=pmix -K -N2 --ntasks-per-node=2 -m cyclic "${ALL_REDUCE[@]}"
    assert_lines "n1 rank "{"0/4 local 0","2/4 local 1"}"/2 node 0/2 master 10.77.0.1 sum 6" \
        "n2 rank "{"1/4 local 0","3/4 local 1"}"/2 node 1/2 master 10.77.0.1 sum 6"
}

@test "a heterogeneous step is one world of five" {
    launch_heterogeneous 'has_lines 5' \
        srun --mpi=pmix -K -n2 -w n1 "${ALL_REDUCE[@]}" : -n3 -w n2 "${ALL_REDUCE[@]}"
    assert_lines "n1 rank "{"0/5 local 0","1/5 local 1"}"/2 node 0/2 master 10.77.0.1 sum 10" \
        "n2 rank "{"2/5 local 0","3/5 local 1","4/5 local 2"}"/3 node 1/2 master 10.77.0.1 sum 10"
}

@test "a step on the last two nodes of an allocation" {
    launch salloc -N4 srun --mpi=pmix -K -N2 -n2 --relative=2 "${ALL_REDUCE[@]}"
    assert_lines "n3 rank 0/2 local 0/1 node 0/2 master 10.77.0.3 sum 1" \
        "n4 rank 1/2 local 0/1 node 1/2 master 10.77.0.3 sum 1"
}

@test "a host file that reverses the nodes" {
    printf '%s\n' n3 n2 n1 >hosts
    SLURM_HOSTFILE=hosts launch srun --mpi=pmix -K -n3 -m arbitrary "${ALL_REDUCE[@]}"
    assert_lines "n3 rank 0/3 local 0/1 node 0/3 master 10.77.0.3 sum 3" \
        "n2 rank 1/3 local 0/1 node 1/3 master 10.77.0.3 sum 3" \
        "n1 rank 2/3 local 0/1 node 2/3 master 10.77.0.3 sum 3"
}

@test "stale variables in the batch script do no harm" {
    cat >job.sh <<END
#!/bin/bash
export RANK=0 WORLD_SIZE=64 LOCAL_RANK=5 MASTER_ADDR=n4 MASTER_PORT=1 TORCHELASTIC_USE_AGENT_STORE=True
srun --mpi=pmix -K ${ALL_REDUCE[*]@Q}
END
    launch sbatch --wait -N2 -o job.out -e job.err job.sh
    assert_status 0
    output=$(<job.out)
    assert_lines "n1 rank 0/2 local 0/1 node 0/2 master 10.77.0.1 sum 1" \
        "n2 rank 1/2 local 0/1 node 1/2 master 10.77.0.1 sum 1"
}

@test "eight steps at once on one node each reduce their own token" {
    DEADLINE=240 launch salloc -w n1 -n16 bash -c '
        for token in 1 2 3 4 5 6 7 8; do
            srun --mpi=pmix -K --overlap -n2 sh -c "touch here.$token; until [ \$(ls here.* | wc -l) = 8 ]
                do sleep 0.05; done; exec \"\$@\"" - "$@" --token ${token}00 >out.$token &
        done
        wait' - "${ALL_REDUCE[@]}"
    for token in 1 2 3 4 5 6 7 8; do
        assert_equal "$(grep -c " sum $((token * 200 + 1))$" "out.$token")" 2
    done
}

@test "a script that sets its own MASTER_PORT, or uses tcp://, still works" {
    local way
    for way in --own-port=29511 --url=tcp://n1:29512 '--url=tcp://%{master_addr}:%{master_port}'; do
        launch srun --mpi=pmix -K -N2 "${ALL_REDUCE[@]}" "$way"
        assert_equal "$(grep -c ' sum 1$' <<<"$output")" 2
    done
}

@test "with one task a node, torchrun trains on the placeholders" {
    launch srun --mpi=pmix -K -N2 rankup torchrun --nnodes '%{nodes}' --node-rank '%{node_rank}' \
        --master-addr '%{master_addr}' --master-port '%{master_port}' --nproc-per-node 2 "$TRAIN" --steps 10
    assert_status 0
    assert_has "$output" "all 4 rank(s) on 2 host(s) hold the same weights"
}

@test "both lines that the refusal of torchrun prints do work" {
    local line
    launch srun --mpi=pmix -K -N2 --ntasks-per-node=2 rankup torchrun --standalone "$TRAIN" --steps 2
    assert_refused 125 "torchrun starts workers of its own"
    mapfile -t advice < <(sed -n 's/^rankup:     //p' <<<"$stderr")
    assert_equal "${#advice[@]}" 2
    for line in "${advice[@]}"; do
        launch salloc -N2 --ntasks-per-node=2 bash -c "$line"
        assert_has "$output" "on 2 host(s) hold the same weights"
    done
}

@test "--interface moves the job to the second network" {
    launch srun --mpi=pmix -K -N2 rankup --interface 10.77.1.0/24 sh -c \
        'echo $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME $(python "$0/nccl_root.py" | cut -d" " -f2-)
        exec python "$0/all_reduce.py"' "$PROGRAMS"
    assert_lines "eth1 =eth1 10.77.1.1 alive"{,} "n1 rank 0/2 local 0/1 node 0/2 master 10.77.1.1 sum 1" \
        "n2 rank 1/2 local 0/1 node 1/2 master 10.77.1.1 sum 1"
}

@test "an Open MPI program runs after rankup, 50 times with skewed starts" {
    build_mpi_sum
    DEADLINE=280 launch salloc -N2 --ntasks-per-node=3 bash -c 'for round in {1..50}; do
        srun --mpi=pmix -K bash -c "RANDOM=$round\$SLURM_PROCID; sleep 0.\$((RANDOM % 3))\$((RANDOM % 10))
            exec rankup ./mpi_sum" || exit; done'
    assert_status 0
    assert_equal "$(uniq -c <<<"$output" | xargs)" "50 world 6 sum 15"
}

@test "-n works inside a one-task step and in a batch script, for MPI too" {
    build_mpi_sum
    launch srun --mpi=pmix -n1 -c2 rankup -n 2 ./mpi_sum
    assert_lines "world 2 sum 1"
    launch sbatch --wait -N1 -n2 -o job.out --wrap 'rankup -q -n 2 ./mpi_sum'
    assert_equal "$(<job.out)" "world 2 sum 1"
}
