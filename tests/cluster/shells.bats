#!/usr/bin/env bats
# rankup in a shell inside a task, and in what containers make of a task.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

AT_TERMINAL=(env 'PS1=ready> ' python "$PROGRAMS/at_terminal.py")
TWO_BY_TWO=(srun --mpi=pmix -N2 --ntasks-per-node=2)

@test "-n works in the shell of srun --pty, and no mistake ends that shell" {
    local flag
    build_mpi_sum
    for flag in --mpi=pmix --mpi=none; do
        launch "${AT_TERMINAL[@]}" 'ready> ' 'rankup -n 2 --strict --nccl off ./mpi_sum' \
            'ready> ' 'rankup -n 2 --bnd true; rankup -n 2 nothing; rankup nothing' \
            'ready> ' 'rankup --nccl off sh -c "echo alone-\$WORLD_SIZE"' \
            'ready> ' 'exit 42' -- srun "$flag" -K0 -N2 -n4 --pty bash --norc
        assert_status 42
        assert_has "$output" "world 2 sum 1"
        assert_has "$output" "did you mean '--bind'?"
        assert_equal "$(grep -c "cannot run 'nothing'" <<<"$output")" 2
        assert_has "$output" "this shell is only one of 4 tasks"
        assert_has "$output" alone-1
    done
}

@test "under srun --pty a failure is told by the task that has the terminal" {
    # Task 0 comes last.
    local late='if [ $SLURM_PROCID = 0 ]; then until [ -e came ]; do sleep 0.05; done; sleep 0.2; else touch came; fi'
    launch "${AT_TERMINAL[@]}" -- srun --mpi=pmix -N1 -n2 --pty \
        sh -c "$late; exec rankup --nccl off './engine-%{rank}'"
    assert_has "$output" "cannot run './engine-0'"
    rm came
    launch "${AT_TERMINAL[@]}" -- srun -N1 -n2 --pty sh -c "$late; exec rankup -n 2 true"
    assert_has "$output" "-n would start a separate job"
}

@test "-n in a script that tasks run is refused aloud, whichever of them run it" {
    launch srun -N2 --ntasks-per-node=2 sh -c '[ $SLURM_PROCID != 2 ] || rankup -n 2 echo ran'
    assert_refused 125 "n2 rank 2: -n would start a separate job"
    # As under a container's runtime, which hands on variables that it does not have itself.
    launch srun -N1 -n2 sh -c 'export -p >$$; exec env -i /bin/sh -c ". ./$$; rankup -n 2 echo ran; exit"'
    assert_refused 125 "-n would start a separate job"
    launch srun --mpi=pmix -N1 -n2 bash <<<'rankup -n 2 echo ran; echo went on'
    assert_said 1 "-n would start a separate job"
    assert_lines "went on" "went on"
}

@test "a mistake of an engine's helper leaves the job alone, whatever variables it has" {
    launch srun --mpi=pmix -N1 -n2 rankup --nccl off sh -c \
        '[ $RANK = 0 ] || env -u RANKUP_CPUS -u RANKUP_INTERNAL_ENGINE_OF rankup --bnd true; echo went on'
    assert_status 0
    assert_said 1 "rank 1: unknown option '--bnd'"
    assert_lines "went on" "went on"
    # A step that an engine starts is no helper: its mistake is told once.
    launch salloc -N2 srun --mpi=pmix -N1 -n1 rankup -q --nccl off \
        srun --overlap --mpi=pmix -N2 -n2 -w n1,n2 rankup --bnd echo ran
    assert_refused 125 "unknown option '--bnd'"
}

@test "a task with a cleaned environment is told that it runs alone, also under --strict" {
    local rankup
    rankup=$(command -v rankup)
    launch srun --mpi=pmix -N1 -n2 timeout 60 env -i "$rankup" -q --strict /bin/echo ran
    assert_status 0
    assert_said 2 "warning: this is a launcher's task without its variables"
    launch srun --mpi=pmix -N2 -n2 env -i "$rankup" -q /bin/echo ran
    assert_said 2 "--cleanenv and --containall"
    launch srun -n1 timeout 60 env -i "$rankup" -q /bin/echo ran
    assert_equal "$stderr" ""
    sbatch --wait -n1 -o job.out --wrap "env -i $rankup -q /bin/echo ran"
    assert_equal "$(<job.out)" ran
}

@test "a watched job ends and restarts where each task is process 1" {
    launch "${TWO_BY_TWO[@]}" unshare -Ucpf --mount-proc rankup -q --nccl off --restarts 1 \
        sh -c '[ $TORCHELASTIC_RESTART_COUNT = 1 ] && echo ran || [ $RANK != 3 ]'
    assert_status 0
    assert_lines ran ran ran ran
}

@test "a user or group that a namespace has remapped is named as the cause" {
    local map
    for map in "--map-user=5 --map-group=$(id -g)" "--map-user=$(id -u) --map-group=5"; do
        # shellcheck disable=SC2086 # two options
        launch srun --mpi=pmix -n1 unshare $map env PMIX_MCA_psec=native rankup --strict echo ran
        assert_refused 125 "give pyxis --no-container-remap-root"
    done
    PMIX_NAMESPACE=old PMIX_RANK=0 PMIX_SERVER_URI2='old.0;tcp4://127.0.0.1:1' launch unshare -c rankup true
    assert_refused 125 "): the server at old.0"
}
