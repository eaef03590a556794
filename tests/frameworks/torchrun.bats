#!/usr/bin/env bats
# rankup against the real torchrun, and the lines of docs/torchrun.md.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; launch sets stderr

load frameworks

@test "the environment is torchrun's, but for the listed differences" {
    local task='env -0 >"$0.task.$SLURM_PROCID"; exec "$@"' rank='env -0 >"$0.rank.$RANK"'
    local clean=(env -i LC_ALL=C.UTF-8 "PATH=$PATH" "SLURM_CONF=$SLURM_CONF" srun --mpi=pmix -K -N2 --gpus-per-node=2)
    fixture a100
    "${clean[@]}" sh -c 'PET_NODE_RANK=$SLURM_NODEID exec "$@"' - sh -c "$task" torchrun \
        torchrun --nnodes 2 --nproc-per-node 2 --master-addr n1 --no-python sh -c "$rank" torchrun
    "${clean[@]}" --ntasks-per-node=2 sh -c "$task" rankup rankup --topology a100.xml sh -c "$rank" rankup
    launch python "$BATS_TEST_DIRNAME/compare_environments.py"
    assert_status 0
    assert_equal "$(uniq -c <<<"$output" | xargs)" "$(echo 4 GROUP_{RANK,WORLD_SIZE} LOCAL_{RANK,WORLD_SIZE} \
        OMP_NUM_THREADS RANK ROLE_{NAME,RANK,WORLD_SIZE} TORCHELASTIC_{MAX_RESTARTS,RESTART_COUNT} \
        TORCH_NCCL_ASYNC_ERROR_HANDLING WORLD_SIZE)"
}

@test "the flags for --max-restarts, --log-dir, --tee, --local-ranks-filter and @record's file" {
    launch "${SRUN[@]}" rankup --restarts 1 --grace 5 --log-dir logs --tag --show-ranks 0 \
        --report report.json --store rankup python "$HERE/fails_once.py"
    assert_status 0
    assert_equal "$(grep result: <<<"$output")" "[n1:0/2] result: n1 attempt 1 of 1, rank 0/2, sum 3"
    assert_has "$stderr" "rank 1 gives up"
    assert_has "$(cat logs/*/attempt_1/1/stdout.log)" "result: n2 attempt 1 of 1, rank 1/2, sum 3"
    assert_equal "$(jq -r .status report.json)" ok
}

@test "seeded command lines give a worker the same under rankup-torchrun, but for the manual's table" {
    DEADLINE=280 launch python "$BATS_TEST_DIRNAME/compare_torchrun.py" --lines 12
    assert_status 0
}

# trains RANKS LINE: as a batch script on two nodes, in which the one word has been replaced.
trains() {
    printf '#!/bin/bash\nIP=$(hostname -i) TRAIN="%s --steps 5"\n%s\necho "status $?"\n' "$TRAIN" "$2" >job.sh
    sbatch -N2 --gpus-per-node=1 -o job.out job.sh
    within 120 queue_is_empty
    cat job.out
    assert_equal "$(grep '^status' job.out)" "status 0"
    assert_has "$(<job.out)" "starting $1 rank"
    assert_has "$(<job.out)" sha256
}

@test "the common batch scripts train with only that word replaced: c10d" {
    trains 4 'srun rankup-torchrun --nnodes 2 --nproc_per_node 2 --rdzv_id $RANDOM --rdzv_backend c10d --rdzv_endpoint $IP:29500 $TRAIN'
    trains 2 'srun --ntasks-per-node=1 --gpus-per-task=1 rankup-torchrun --nnodes 2 --nproc_per_node 1 --rdzv_id 101 \
        --rdzv_backend c10d --rdzv_endpoint "$IP:29500" --local-ranks-filter 0 --role rank --tee 3 $TRAIN'
    printf '#!/bin/bash\nargs=("$@")\nexec rankup-torchrun "${args[@]}"\n' >wrapper.sh
    chmod +x wrapper.sh
    trains 2 'srun --mpi=pmix wrapper.sh --nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=$IP --rdzv_conf=is_host=0 $TRAIN'
}

@test "the common batch scripts train with only that word replaced: static, and one node" {
    fixture two-cores
    RANKUP_OPTIONS='--topology two-cores.xml' trains 2 'export IP TRAIN; srun bash -c '\''rankup-torchrun --nnodes 2 \
        --node_rank $SLURM_NODEID --master_addr $IP --master_port 29501 --nproc-per-node gpu $TRAIN'\'
    trains 2 'LAUNCHER="rankup-torchrun --nnodes 2 --node_rank \$SLURM_PROCID --rdzv_endpoint $IP:6000 --max_restarts 0 --tee 3"
        srun --mpi=pmi2 --wait=60 --kill-on-bad-exit=1 bash -c "$LAUNCHER $TRAIN"'
    trains 2 'rankup-torchrun --nnodes=1:2 --nproc_per_node 2 $TRAIN'
}
