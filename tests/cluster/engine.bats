#!/usr/bin/env bats
# What the engine gets from rankup, and what is left when it ends.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

STEP=(srun --mpi=pmix -K -N2 --ntasks-per-node=2)

@test "every rank holds the same NCCL id, whose root lives on after all have exec'd" {
    launch "${STEP[@]}" rankup sh -c 'touch here.$RANK; until [ $(ls here.* | wc -l) = 4 ]; do sleep 0.05; done
        python "$0"; touch done.$RANK; until [ $(ls done.* | wc -l) = 4 ]; do sleep 0.05; done' "$PROGRAMS/nccl_root.py"
    [[ $(uniq -c <<<"$output") =~ ^\ +4\ [0-9a-f]{256}\ 10.77.0.1\ alive$ ]]
}

@test "the engine has the task's pid, and no extra file, signal state or child" {
    local probe
    launch "${STEP[@]}" rankup sh -c 'read -r children </proc/$$/task/$$/children
        [ $$ = $SLURM_TASK_PID ] && [ -e /proc/$$/task/$$/children ] && echo "same:$children"'
    assert_lines same: same: same: same:
    # In one step, since Slurm 24.11 leaves a file of its own open, under any number.
    for probe in "ls /proc/self/fd" "grep ^S[ih][gd][BIP] /proc/self/status"; do
        read -ra words <<<"$probe"
        "${STEP[@]}" bash -c '("$@") >plain.$SLURM_PROCID; exec rankup "$@" >engine.$SLURM_PROCID' - "${words[@]}"
        assert_equal "$(cat engine.{0..3})" "$(cat plain.{0..3})"
    done
}

@test "no keeper is left 2 s after a step ends, however it ends" {
    local ending
    launch "${STEP[@]}" rankup true
    within 2 count_is 0 rankup-keeper
    for ending in 'scancel --partition=all' 'kill -KILL $(marked sleep)' 'kill -SEGV $(marked sleep | tail -n 1)' \
        'scancel --signal=KILL --partition=all' 'kill -KILL $BACKGROUND'; do
        in_background "${STEP[@]}" rankup sleep 600
        within 30 count_is 4 sleep
        count_is 1 rankup-keeper
        eval "$ending"
        within 30 count_is 0 sleep
        within 2 count_is 0 rankup-keeper
        finish
    done
}

@test "a step that is cancelled during start-up ends in silence, and leaves no keeper" {
    in_background "${STEP[@]}" sh -c '[ $SLURM_NODEID = 1 ] && exec sleep 600; exec rankup echo ran'
    within 30 count_is 1 rankup-keeper
    within 30 count_is 2 rankup
    scancel --partition=all
    finish
    assert_said 0 ""
    assert_equal "$output" ""
    within 2 count_is 0 'rankup.*'
}

@test "job and step placeholders are Slurm's, and the run id is the same in all ranks" {
    launch "${STEP[@]}" rankup sh -c '[ $1 = $SLURM_JOB_ID.$SLURM_STEP_ID ] && [ $2 = $TORCHELASTIC_RUN_ID ] && echo $2' \
        - '%{job}.%{step}' '%{run_id}'
    [[ $(uniq -c <<<"$output") =~ ^\ +4\ [0-9]+\.0-[0-9a-f]{8}$ ]]
}

@test "the run id is left out where it would switch off Lightning's requeue" {
    mkdir -p site/lightning
    touch site/lightning/__init__.py
    export PYTHONPATH=$PWD/site
    launch salloc -J job -N1 --ntasks-per-node=1 srun --mpi=pmix rankup sh -c 'echo ${TORCHELASTIC_RUN_ID-none}'
    assert_lines none
    for name in interactive bash; do
        launch salloc -J $name -N1 --ntasks-per-node=1 srun --mpi=pmix rankup sh -c 'echo ${TORCHELASTIC_RUN_ID:+some}'
        assert_lines some
    done
    launch srun --mpi=pmix -n1 rankup sh -c 'echo ${TORCHELASTIC_RUN_ID:+some}'
    assert_lines some
}

@test "every way to pick and order an allocation's nodes makes one job" {
    printf '%s\n' n4 n2 n3 n1 >all
    printf '%s\n' n4 n2 n4 >some
    launch salloc -N4 --ntasks-per-node=2 bash -ec '
        step() { srun --mpi=pmix -K "$@" | sort | uniq -c; }
        show=(rankup --start-timeout 20 printenv MASTER_ADDR)
        unset SLURM_NTASKS_PER_NODE SLURM_NNODES SLURM_JOB_NUM_NODES
        step -N2 -n2 -w n2,n4 "${show[@]}"
        SLURM_HOSTFILE=all step -n4 -m arbitrary "${show[@]}"
        SLURM_HOSTFILE=some step -n3 -m arbitrary "${show[@]}"'
    assert_equal "$(xargs <<<"$output")" "2 10.77.0.2 4 10.77.0.4 3 10.77.0.4"
    launch_heterogeneous 'has_lines 3' salloc -N4 --ntasks-per-node=2 srun --mpi=pmix -K \
        -N1 -n2 -w n2 rankup printenv MASTER_ADDR : -N1 -n1 -w n4 rankup printenv MASTER_ADDR
    assert_lines 10.77.0.2 10.77.0.2 10.77.0.2
    launch salloc -N3 mpirun -n 3 --map-by node rankup printenv GROUP_RANK
    assert_lines 0 1 2
}

# Without rankup's turns, Slurm hangs a third of these. With them it takes a message that is 0.3 s
# on its way, which a loaded machine can bring about, so one hang inside MPI is allowed.
@test "on two nodes of a larger allocation, rankup's fence never hangs, and the engine's seldom" {
    build_mpi_sum
    # It is the rings that hang, so the engine gets no more of them than it has by default.
    unset SLURM_PMIX_FENCE
    launch salloc -N4 bash -c 'for round in {1..20}; do
        timeout 20 srun --mpi=pmix -K -N2 -n2 -w n2,n4 rankup sh -c "echo started; exec ./mpi_sum" ||
            ((++hangs < 2)) || exit; done'
    assert_status 0
    assert_equal "$(grep -c started <<<"$output")" 40
    (($(grep -c "^world 2 sum 1$" <<<"$output") >= 19))
}

@test "a fence that does not join the nodes fails the start, and the advice works" {
    export SLURM_PMIX_FENCE=tree
    launch srun --mpi=pmix -K -N2 rankup echo started
    assert_refused 124 "or SLURM_PMIX_FENCE=tree; start with srun --mpi=none"
    launch srun --mpi=none -K -N2 rankup echo started
    assert_lines started started
}

@test "a job that an engine submits, or a helper's mistake, leaves the training alone" {
    launch "${STEP[@]}" rankup sh -c 'if [ $RANK = 0 ]; then
            sbatch -Q --wait -N1 -n2 -w n1 -o job.out --wrap "rankup -q -n 2 printenv WORLD_SIZE; rankup -q -n 1 echo one"
            rankup -n 1 true; echo $?; touch over
        fi; until [ -e over ]; do sleep 0.05; done'
    assert_status 0
    assert_lines 125
    assert_equal "$(grep -v ^rankup: job.out | xargs)" "2 2 one"
}

@test "rankup can run several times in one step" {
    launch "${STEP[@]}" sh -c 'for run in 1 2 3; do rankup printenv RANKUP_NCCL_ID || exit; done'
    assert_status 0
    assert_equal "$(sort <<<"$output" | uniq -c | awk '{print $1}' | xargs)" "4 4 4"
}
