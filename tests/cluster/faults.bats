#!/usr/bin/env bats
# Misuse and faults on real Slurm: one message, the documented status, no engine.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

# ./dev runs these tests again with MPI=none, but for those that are tagged pmix.
MPI=${MPI-pmix}
TWO_BY_TWO=(srun "--mpi=$MPI" -N2 --ntasks-per-node=2)
THREE_NODES=(srun "--mpi=$MPI" -N3)
# srun's status where a task that never runs rankup has to be ended. Only PMIx can set it then.
ENDED=$([[ $MPI == pmix ]] && echo 124 || echo 143)

# task CASES OPTION...: a task that first runs the shell case for its rank, then rankup.
task() {
    TASK=(sh -c "echo \$\$ >pid.\$SLURM_PROCID; case \$SLURM_PROCID in $1 ;; esac; exec rankup ${*:2} echo ran")
}

WAIT_FOR_GO='until [ -e go ]; do sleep 0.05; done'

# Whether the rank has a connection to the keeper, which only its node's leader makes.
calls_keeper() {
    local inode
    [[ -s pid.$1 ]] || return
    # 10.77.0.1, in the byte order of /proc/net/tcp.
    while read -r inode; do
        [[ $(find "/proc/$(<"pid.$1")/fd" -lname "socket:\[$inode\]") ]] && return
    done < <(awk '$3 ~ /^01004D0A:/ && $4 == "01" { print $10 }' "/proc/$(<"pid.$1")/net/tcp")
    return 1
}

# In a job that lacks a node. A rank that has joined its agent has a third thread.
has_joined() {
    if [[ $MPI == pmix ]]; then calls_keeper "$1"; else [[ -s pid.$1 ]] && (($(find "/proc/$(<"pid.$1")/task" -maxdepth 1 | wc -l) > 3)); fi
}

# bats test_tags=pmix
@test "several tasks that have neither PMIx nor Slurm's lists are refused" {
    launch srun -N2 -n4 env -u SLURM_GTIDS rankup echo ran
    assert_status 125
    assert_has "$stderr" "srun --mpi=pmix -K rankup echo ran"
    launch srun -n1 rankup printenv WORLD_SIZE
    assert_lines 1
}

# bats test_tags=pmix
@test "the PMIx of an outer step does not pass for this step's" {
    launch salloc -N2 srun --mpi=pmix -N1 -n1 srun --overlap --mpi=none -N2 -n2 -w n1,n2 rankup printenv WORLD_SIZE
    assert_lines 2 2
}

# bats test_tags=pmix
@test "a batch script without srun gets a warning" {
    launch sbatch --wait -N2 -n4 -o job.out -e job.err --wrap 'rankup printenv WORLD_SIZE; rankup -n 2 true'
    assert_equal "$(<job.out)" 1
    stderr=$(<job.err)
    assert_said 2 "warning: the job has 4 tasks on 2 nodes, but without srun only"
    assert_said 1 "srun --mpi=pmix -K rankup printenv WORLD_SIZE"
}

@test "a launcher with several tasks a node is refused" {
    local launcher words
    for launcher in torchrun "python -m torch.distributed.run" "accelerate launch" deepspeed; do
        read -ra words <<<"$launcher"
        launch "${TWO_BY_TWO[@]}" -K rankup "${words[@]}" train.py --lr 1
        assert_refused 125 "starts workers of its own"
        assert_said 1 "    srun --mpi=pmix -K rankup python train.py --lr 1"
    done
}

@test "-n inside a step of several tasks a node is refused" {
    launch "${TWO_BY_TWO[@]}" -K rankup -n 4 echo ran
    assert_refused 125 "srun --mpi=pmix -K --nodes=2 --ntasks-per-node=4 rankup echo ran"
}

@test "a mistake that all ranks share is printed once" {
    launch "${TWO_BY_TWO[@]}" -K rankup --bnd near echo ran
    assert_refused 125 "did you mean '--bind'?"
    launch "${TWO_BY_TWO[@]}" -K rankup no-such-program
    assert_refused 127 "command not found"
    launch "${TWO_BY_TWO[@]}" -K rankup /etc/passwd
    assert_refused 126 "chmod +x"
    # slurmd's own port.
    launch "${TWO_BY_TWO[@]}" -K rankup --port 6818 echo ran
    assert_refused 125 "cannot reserve port 6818"
}

@test "a mistake of one task is printed, with PMIx or without" {
    task "1) exec rankup --bind-only --bnd echo ran;; *) exit"
    launch srun -N1 -n2 "${TASK[@]}"
    assert_refused 125 "n1 rank 1: unknown option '--bnd'"
    task "3) export RANKUP_OPTIONS=--visible-gpus=own"
    launch "${TWO_BY_TWO[@]}" "${TASK[@]}"
    assert_refused 125 "ranks 2 and 3 have different options"
    launch srun -N1 -n3 rankup --bind-only no-such-program
    assert_refused 127 "command not found"
}

# bats test_tags=pmix
@test "a heterogeneous step whose nodes Slurm mixes up is refused, with the cure" {
    local step=(salloc -N3 srun --mpi=pmix -N1 -n1 -w n3 rankup echo ran : -N1 -n1 -w n1 rankup echo ran)
    # This release keeps them apart.
    if [[ $(srun -V) == "slurm 26."* ]]; then
        launch "${step[@]}"
        assert_lines ran ran
        return
    fi
    launch_heterogeneous 'grep -q ^rankup: err' "${step[@]}"
    assert_has "$stderr" "not in the order of their nodes' names"
    assert_equal "$output" ""
}

@test "a command that only some nodes lack starts no engine anywhere" {
    ln -s /bin/echo engine-0
    launch "${THREE_NODES[@]}" rankup './engine-%{node_rank}' ran
    assert_refused 127 "2 ranks cannot start; the first is rank 1 on n2: cannot run './engine-1'"
}

@test "a task that dies before rankup is named at once by its sibling" {
    local rank
    for rank in 0 3; do
        task "$rank) exit 1"
        DEADLINE=60 launch "${TWO_BY_TWO[@]}" "${TASK[@]}"
        assert_refused 124 "rank $rank on n$((rank / 2 + 1)) ended before joining the job"
    done
}

@test "a node whose only task dies before rankup is named at the deadline, and no other" {
    task "1) exit 1" --start-timeout 3
    launch "${THREE_NODES[@]}" "${TASK[@]}"
    assert_refused 124 "gave up after 3s (--start-timeout) waiting for node n2 (rank 1);"
    task "0) exit 1" --start-timeout 3
    launch srun "--mpi=$MPI" -N2 "${TASK[@]}"
    assert_refused 124 "waiting for node n1 ("
}

@test "in a step on part of an allocation, the nodes that may be missing are named" {
    task "1) exec sleep 600" --start-timeout 2
    launch salloc -N4 srun "--mpi=$MPI" -N2 -n2 --relative=2 "${TASK[@]}"
    assert_refused "$ENDED" "waiting for node n4 (rank 1);"
    task "0) exec sleep 600" --start-timeout 2
    launch salloc -N4 srun "--mpi=$MPI" -N3 -n3 --relative=1 "${TASK[@]}"
    if [[ $MPI == pmix ]]; then
        assert_refused 124 "waiting for one or more of the nodes n2 (rank 0), n4 (rank 2);"
    else
        assert_refused "$ENDED" "waiting for node n2 ("
    fi
}

@test "a task that dies after joining is named at once, with and without -K" {
    local kill_flag
    for kill_flag in -K0 -K1; do
        rm -f pid.*
        task "4|5) exec sleep 600"
        in_background srun "--mpi=$MPI" "$kill_flag" -N3 --ntasks-per-node=2 "${TASK[@]}"
        if [[ $MPI == pmix ]]; then within 30 eval 'has_joined 2 || has_joined 3'; else within 30 eval 'has_joined 2 && has_joined 3'; fi
        if has_joined 2; then victim=3; else victim=2; fi
        kill -KILL "$(<"pid.$victim")"
        finish
        assert_status "$ENDED"
        assert_said 1 "rank $victim on n2 died during start-up"
        assert_equal "$output" ""
    done
}

@test "a node that is lost after joining is named at once" {
    task "1) exec sleep 600"
    in_background "${THREE_NODES[@]}" "${TASK[@]}"
    within 30 has_joined 2
    # Node 0's notice shows that n3 has come.
    within 30 grep -q 'waiting .* for node n2 (rank 1);' err
    kill -KILL "$(<pid.2)"
    finish
    assert_refused "$ENDED" "node n3 (rank 2) was lost during start-up"
}

# bats test_tags=pmix
@test "a keeper that dies during start-up ends the job" {
    task "1) exec sleep 600"
    in_background "${THREE_NODES[@]}" "${TASK[@]}"
    within 30 calls_keeper 2
    within 30 calls_keeper 0
    kill -KILL "$(marked rankup-keeper)"
    finish
    assert_status 124
    assert_has "$stderr" "lost the keeper on n1"
    assert_equal "$output" ""
}

@test "a task that never comes is named at the deadline" {
    task "3) exec sleep 600" --start-timeout 2
    launch "${TWO_BY_TWO[@]}" "${TASK[@]}"
    assert_refused "$ENDED" "waiting for rank 3 on n2 to start rankup"
    task "0) exec sleep 600" --start-timeout 2
    launch "${THREE_NODES[@]}" "${TASK[@]}"
    assert_refused "$ENDED" "waiting for node n1 ("
}

@test "an agent that dies during start-up ends the job" {
    task "1) exec sleep 600"
    in_background srun --mpi=none -N3 "${TASK[@]}"
    MPI=none within 30 eval 'has_joined 0 && has_joined 2'
    # shellcheck disable=SC2046 # two pids
    kill -KILL $(marked rankup-agent)
    finish
    assert_status 143
    assert_has "$stderr" "the node's agent, rankup-agent, has ended"
    assert_equal "$output" ""
}

@test "late tasks are named after 10 s, and the job starts when they come" {
    task "0|5) $WAIT_FOR_GO"
    in_background srun "--mpi=$MPI" -K -N3 --ntasks-per-node=2 "${TASK[@]}"
    within 30 grep -q 'still waiting after 1.s for rank 0 on n1' err
    within 30 grep -q 'still waiting after 1.s for rank 5 on n3' err
    assert_equal "$(<out)" ""
    touch go
    finish
    assert_status 0
    assert_lines ran ran ran ran ran ran
}

@test "a rank that is stopped after joining ends the job at the deadline" {
    task "4|5) $WAIT_FOR_GO" --start-timeout 5
    in_background srun "--mpi=$MPI" -N3 --ntasks-per-node=2 "${TASK[@]}"
    within 30 eval 'has_joined 2 || has_joined 3'
    if has_joined 2; then kill -STOP "$(<pid.2)"; else kill -STOP "$(<pid.3)"; fi
    touch go
    finish
    [[ $status == 124 || $status == "$ENDED" ]]
    assert_has "$stderr" "gave up after 5s"
    assert_equal "$output" ""
    within 2 count_is 0 'rankup.*'
}

# bats test_tags=pmix
@test "an unreachable PMIx server, or a missing component, is named with the versions" {
    local version
    version=$(pkg-config --modversion pmix)
    launch srun --mpi=pmix -K -N1 -n3 bash -c \
        'for name in ${!PMIX_SERVER_URI@}; do export $name="gone.0;tcp4://127.0.0.1:1"; done; exec rankup --strict echo ran'
    assert_refused 125 "(client: OpenPMIx $version; server: PMIx $version): the server at gone.0"
    launch srun --mpi=pmix -K -N1 -n3 env PMIX_MCA_psec=absent rankup --strict echo ran
    assert_refused 125 "lacks a component"
    assert_said 1 "Framework: psec; Component: absent"
    assert_equal "$(grep -vc '^rankup:\|^srun:\|^slurmstepd' <<<"$stderr")" 0
}
