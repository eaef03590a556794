#!/usr/bin/env bats
# default=bind: GPU steps that did not ask for rankup run as before, apart from their masks.
# In two-cores.xml, GPU 0 is next to CPU 1 and GPU 1 next to CPU 0.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # tasks expand their own variables; launch sets stderr

load site

TWO_GPUS=(-N1 -n2 --gpus-per-node=2)
MASK='sed -n "s/^Cpus_allowed_list:\s*/$SLURM_PROCID /p" /proc/self/status'

bind_by_default() {
    plugstack default=bind "--topology=$SITE/two-cores.xml" "$@"
}

# assert_as_before COMMAND...: its status and output are what they are with no plugin at all.
assert_as_before() {
    local before
    within 30 all_nodes_idle
    : >/run/cluster/plugstack.conf
    launch "$@"
    before="$status $(sort <<<"$output") $(sort <<<"$stderr")"
    within 30 all_nodes_idle
    bind_by_default
    launch "$@"
    assert_equal "$status $(sort <<<"$output") $(sort <<<"$stderr")" "$before"
}

@test "a GPU step is bound, in silence" {
    bind_by_default
    launch srun --quiet "${TWO_GPUS[@]}" sh -c "$MASK"
    assert_lines "0 1" "1 0"
    assert_equal "$stderr" ""
    batch "${TWO_GPUS[@]}" --export=NONE --wrap "$MASK; srun sh -c '$MASK'"
    assert_lines "0 0-1" "0 1" "1 0"
}

@test "these are left unbound: no GPUs, --no-rankup, containers, --multi-prog, and default=off" {
    bind_by_default
    add_neighbour
    script mask "$MASK"
    echo '* ./mask' >tasks.conf
    script job.sh 'srun --gres=none ./mask' 'srun --no-rankup ./mask' \
        'srun --container-image=some ./mask' 'srun --multi-prog tasks.conf'
    batch -N1 -n2 --gres=gpu:2 job.sh
    assert_lines {0,1}" 0-1"{,,,}
    batch "${TWO_GPUS[@]}" --no-rankup --wrap 'srun ./mask'
    assert_lines {0,1}" 0-1"
    bind_by_default default=off
    launch srun --quiet "${TWO_GPUS[@]}" ./mask
    assert_lines {0,1}" 0-1"
}

@test "the user's options win, and only those of binding count" {
    bind_by_default --env A=site --strict
    RANKUP_OPTIONS='--bind none' launch srun --quiet "${TWO_GPUS[@]}" sh -c "$MASK"
    assert_lines {0,1}" 0-1"
    RANKUP_OPTIONS='--explain --watch -n 3 --bnd' launch srun --quiet "${TWO_GPUS[@]}" sh -c "$MASK; echo \${A-none}"
    assert_lines "0 1" "1 0" none none
    assert_equal "$stderr" ""
    RANKUP_OPTIONS=-v launch srun --quiet "${TWO_GPUS[@]}" true
    assert_said 2 "CPU"
    bind_by_default
    launch srun --quiet "${TWO_GPUS[@]}" --rankup printenv RANK
    assert_lines 0 1
    launch srun --quiet "${TWO_GPUS[@]}" --mpi=pmix rankup printenv RANK
    assert_lines 0 1
    launch srun --quiet "${TWO_GPUS[@]}" --mpi=pmix sh -c 'exec rankup printenv RANK'
    assert_lines 0 1
}

@test "independent tasks keep their variables, words, files, signals, limits and statuses" {
    # Slurm 24.11 can leave a file of its own open, under any number.
    script probe 'echo "$0" "$@"; ls /proc/self/fd | wc -l; grep -E "^Sig(Blk|Ign)" /proc/self/status' \
        'ulimit -aS; echo $(($$ - SLURM_TASK_PID)) "$(cat)"' \
        'env | sed -E "/^SLURM_.*(ID|PORT|TIME)=/s/=.*//"' \
        'exit $((SLURM_PROCID * 3))'
    assert_as_before sh -c 'echo input | srun "$@" 2>&1 | grep -v "^srun:"' - "${TWO_GPUS[@]}" \
        ./probe '%{rank}' '' --help
    assert_has "$output" "/probe %{rank}  --help"
    assert_has "$output" "0 input"
    assert_as_before srun --quiet -N2 -n4 --gpus-per-node=1 sh -c 'exit $((SLURM_PROCID == 3 ? 7 : 0))'
    assert_status 7
    assert_as_before srun "${TWO_GPUS[@]}" cat /proc/self/cmdline
}

@test "srun --pty bash is as before" {
    # The terminal would echo the end of its input, at any time.
    mkfifo keyboard
    assert_as_before env SHELL=/bin/sh /usr/bin/script -qec "srun --gpus=2 --pty bash -ic \
        'test -t 0 && echo tty \$0 \$- \${RANK-none}; $MASK; exit 5'" /dev/null <>keyboard
    assert_status 5
    assert_has "$output" "tty /usr/bin/bash himBH"
    assert_has "$output" "0 0-1"
}

@test "Open MPI under pmix is as before" {
    build_mpi_sum
    assert_as_before srun --mpi=pmix -N2 -n4 --gpus-per-node=2 ./mpi_sum
    assert_lines "world 4 sum 6"
}

# bats test_tags=mpich
@test "MPICH under pmi2 is as before" {
    mpicc.mpich -o mpi_sum "$PROGRAMS/mpi_sum.c"
    assert_as_before srun --mpi=pmi2 -N2 -n4 --gpus-per-node=2 ./mpi_sum
    assert_lines "world 4 sum 6"
}

# bats test_tags=torch
@test "torchrun is as before, also from a script" {
    mkdir venv
    mount --bind -o ro "$VIRTUAL_ENV" venv
    sed "1s|.*|#!$PWD/venv/bin/python|" venv/bin/torchrun >torchrun
    chmod 755 torchrun
    script worker 'echo $RANK/$WORLD_SIZE $LOCAL_RANK $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS' "$MASK"
    local flags='--nnodes 2 --nproc-per-node 2 --master-addr n1 --no-python'
    script start "exec ./torchrun $flags --node-rank \$SLURM_NODEID ./worker 2>/dev/null"
    assert_as_before srun -N2 --gpus-per-node=2 ./start
    assert_lines {0,2}"/4 0 0,1 1" {1,3}"/4 1 0,1 1" {0,1}" 0-1"{,}
    assert_as_before srun --gpus-per-node=2 --error=/dev/null ./torchrun --nproc-per-node 2 --no-python ./worker
    assert_lines "0/2 0 0,1 1" "1/2 1 0,1 1" "0 0-1"{,}
}
