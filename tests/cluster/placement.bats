#!/usr/bin/env bats
# Binding and GPU lists under the real srun. The GPUs are stand-ins that Slurm schedules.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

SHOW_GPUS=(sh -c 'echo $RANK $CUDA_VISIBLE_DEVICES $RANKUP_DEVICES $LOCAL_RANK')

# Prints "rank cpus policy" twice over: as --explain plans it, and as the engines read it back.
PLAN_AND_RUN='"$@" --explain=json | jq -r ".ranks[] | \"\(.rank) \(.cpus) \" +
        if .mempolicy == \"inherited\" then \"default\" else \"prefer:\(.mems[0])\" end"
    "$@" sh -c "$0" | sort'

@test "with task/none, the engine reads back what --explain printed" {
    fixture two-cores
    launch bash -c "$PLAN_AND_RUN" "$SHOW_BINDING" srun --mpi=pmix -K -n2 -N1 --gpus-per-node=2 \
        taskset -c 0,1 rankup --topology two-cores.xml
    assert_equal "$output" "$(printf '%s\n' "0 1 prefer:0" "1 0 prefer:0" "0 1 prefer:0" "1 0 prefer:0")"
    launch bash -c "$PLAN_AND_RUN" "$SHOW_BINDING" srun --mpi=pmix -K -N2 --ntasks-per-node=2 rankup
    assert_equal "${#lines[@]}" 8
    assert_equal "${lines[*]:0:4}" "${lines[*]:4}"
}

@test "with task/affinity, Slurm's masks are corrected, unless the user chose them" {
    fixture two-cores
    local cluster=("$ROOT/tests/throwaway-cluster" --nodes 1 --cpus "$(nproc --all)" --gpus 2
        --conf TaskPlugin=task/affinity bash -c "$PLAN_AND_RUN" "$SHOW_BINDING"
        srun --mpi=pmix -K -n2 --gpus-per-node=2 --exclusive)
    launch "${cluster[@]}" --cpu-bind=mask_cpu:1,2 rankup --topology two-cores.xml
    assert_equal "${lines[*]}" "0 1 prefer:0 1 0 prefer:0 0 1 prefer:0 1 0 prefer:0"
    launch "${cluster[@]}" --cpu-bind=map_cpu:0,1 rankup --topology two-cores.xml
    assert_equal "${lines[*]}" "0 0 prefer:0 1 1 prefer:0 0 0 prefer:0 1 1 prefer:0"
    launch "${cluster[@]}" rankup
    assert_equal "${#lines[@]}" 4
    assert_equal "${lines[*]:0:2}" "${lines[*]:2}"
}

@test "however GPUs are asked for, entry LOCAL_RANK is the rank's own" {
    local flags words
    fixture a100
    for flags in --gres=gpu:2 --gpus-per-node=2 --gpus-per-task=1 "--gpus=2 --ntasks-per-gpu=1" \
        "--gpus-per-node=2 --gpu-bind=single:1"; do
        read -ra words <<<"$flags"
        launch srun --mpi=pmix -K -N1 -n2 "${words[@]}" rankup --topology a100.xml "${SHOW_GPUS[@]}"
        assert_lines "0 0,1 0 0" "1 0,1 1 1"
    done
    launch srun --mpi=pmix -K -N1 -n2 --gpus-per-node=4 --gpu-bind=map_gpu:3,1 rankup "${SHOW_GPUS[@]}"
    assert_lines "0 3,1 0 0" "1 3,1 1 1"
    assert_said 1 "cannot tell where GPU 3 sits"
    assert_said 1 "note: no rank drives or sees 2 of the 4 GPUs"
    launch srun --mpi=pmix -K -N1 -n2 --gpus-per-node=2 rankup --visible-gpus own "${SHOW_GPUS[@]}"
    assert_lines "0 0 0 0" "1 1 0 0"
}

@test "more ranks than GPUs need --share-gpus" {
    launch srun --mpi=pmix -K -N1 --gpus=2 --ntasks-per-gpu=2 rankup echo ran
    assert_refused 125 "4 ranks on this node would share 2 GPUs"
    launch srun --mpi=pmix -K -N1 --gpus=2 --ntasks-per-gpu=2 rankup --share-gpus "${SHOW_GPUS[@]}"
    assert_lines "0 0,1 0 0" "1 0,1 0 1" "2 0,1 1 2" "3 0,1 1 3"
    assert_said 1 "set_device(LOCAL_RANK) will not pick"
}

@test "a torchrun-style header is refused with the corrected lines" {
    local step=(srun --mpi=pmix -K -N2 --ntasks-per-node=1 --gpus-per-node=4 rankup)
    launch "${step[@]}" echo ran
    assert_refused 125 "#SBATCH --ntasks-per-node=4"
    launch "${step[@]}" --per-node printenv CUDA_VISIBLE_DEVICES
    assert_lines 0,1,2,3 0,1,2,3
    launch "${step[@]}" --gpus-per-rank 4 printenv RANKUP_DEVICES
    assert_lines 0,1,2,3 0,1,2,3
}

@test "one task with three GPUs is told, and runs under --strict" {
    launch srun --mpi=pmix -K -n1 --gres=gpu:3 rankup --bind none --strict echo ran
    assert_lines ran
    assert_said 1 "note: 1 rank has 3 GPUs, so no rank drives 2"
    launch srun --mpi=pmix -K -n1 --gres=gpu:3 rankup --gpus-per-rank auto true
    assert_said 0 "no rank drives"
}

@test "a warning is printed once for the job, and --strict starts no engine" {
    launch srun --mpi=pmix -K -N3 --ntasks-per-node=2 --gpus-per-node=4 rankup true
    assert_said 1 "on n1 and 2 more nodes: no rank drives 2 of the node's 4 GPUs"
    printf '%s\n' n1 n2 n2 >hosts
    SLURM_HOSTFILE=hosts launch srun --mpi=pmix -K -n3 -m arbitrary taskset -c 0 rankup --strict echo ran
    assert_refused 125 "rank 1 on n2 cannot start: --strict makes this warning an error: 2 ranks share 1 core"
}

@test "--explain prints one table for the job, with equal nodes folded" {
    printf '%s\n' n1 n1 n2 n3 n3 >hosts
    SLURM_HOSTFILE=hosts launch srun --mpi=pmix -K -n5 -m arbitrary rankup --explain
    assert_status 0
    assert_equal "$(grep -v '^ ' <<<"$output" | xargs)" \
        "2 nodes: n1 (ranks 0-1), n3 (ranks 3-4) 1 node: n2 (rank 2)"
    assert_equal "$(grep -c '^  [0-9]' <<<"$output")" 3
}

@test "--bind-only binds without PMIx, sets nothing and refuses nothing" {
    fixture two-cores
    local bind_only=(taskset -c "0,1" rankup --bind-only --topology two-cores.xml)
    launch srun -N2 --ntasks-per-node=2 --gpus-per-task=1 "${bind_only[@]}" sh -c \
        "$SHOW_BINDING"'; echo $CUDA_VISIBLE_DEVICES${WORLD_SIZE-}${RANKUP_CPUS-}'
    assert_lines "0 1 prefer:0" "1 0 prefer:0" "2 1 prefer:0" "3 0 prefer:0" 0 1 0 1
    launch srun -N1 -n3 --gpus-per-node=2 "${bind_only[@]}" echo ran
    assert_lines ran ran ran
    build_mpi_sum
    launch srun --mpi=pmix -N2 -n4 rankup --bind-only ./mpi_sum
    assert_lines "world 4 sum 6"
}

@test "--bind-only runs unbound when a sibling never comes" {
    launch srun -N1 -n2 sh -c '[ $SLURM_PROCID = 0 ] || exec rankup --bind-only --start-timeout 1 touch ran
        until [ -e ran ]; do sleep 0.05; done'
    assert_status 0
    assert_said 1 "warning: running unbound"
}
