#!/usr/bin/env bats
# rankup against the real torchrun, and the lines of docs/torchrun.md.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; launch sets stderr

load frameworks

@test "the environment is torchrun's, but for the listed differences" {
    local task='env -0 >"$0.task.$SLURM_PROCID"; exec "$@"' rank='env -0 >"$0.rank.$RANK"'
    local srun=(env -i LC_ALL=C.UTF-8 "PATH=$PATH" "SLURM_CONF=$SLURM_CONF" "${SRUN[@]}" --gpus-per-node=2)
    fixture a100
    "${srun[@]}" sh -c 'PET_NODE_RANK=$SLURM_NODEID exec "$@"' - sh -c "$task" torchrun \
        torchrun --nnodes 2 --nproc-per-node 2 --master-addr n1 --no-python sh -c "$rank" torchrun
    "${srun[@]}" --ntasks-per-node=2 sh -c "$task" rankup rankup --topology a100.xml sh -c "$rank" rankup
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
