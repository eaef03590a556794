#!/usr/bin/env bats
# Watching on real Slurm.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TWO_BY_TWO=(srun --mpi=pmix -N2 --ntasks-per-node=2)
NOTHING_LEFT='sleep|python|rankup.*|signal-witness'

@test "the first failure ends all nodes, and srun has its status, with and without -K" {
    local kill_flag
    for kill_flag in -K0 -K1; do
        rm -f up.*
        launch "${TWO_BY_TWO[@]}" "$kill_flag" rankup --report r.json sh -c 'setsid sleep 600 & touch up.$RANK
            [ $RANK = 0 ] && exit; [ $RANK = 3 ] || wait
            until [ -e up.0 -a -e up.1 -a -e up.2 ]; do sleep 0.05; done; echo "out of cheese" >&2; exit 7'
        assert_status 7
        assert_said 1 "the job failed: rank 3 on n2 exited with status 7."
        assert_said 1 "  | out of cheese"
        assert_report '[.first_failure.host, .ranks[].host]' '["n2","n1","n1","n2","n2"]'
        within 5 count_is 0 "$NOTHING_LEFT"
    done
}

@test "watchers and keepers stay until the job's last rank ends" {
    in_background srun --mpi=pmix -K -N2 rankup --watch sh -c '[ $RANK = 0 ] && exec touch early
        until [ -e go ]; do sleep 0.05; done; exit 4'
    within 30 test -e early
    count_is 2 rankup-keeper
    touch go
    finish
    assert_status 4
}

# bats test_tags=torch
@test "rank 5 of 8 is named, whichever way it fails" {
    DEADLINE=280 launch "$ROOT/tests/throwaway-cluster" --as-root python "$PROGRAMS/verdicts.py" --runs 2
    assert_status 0
    assert_lines {raise,raise-finally,segfault,kill,stop}": rank 5 in 2 of 2"
}

@test "a provisional verdict is out before Slurm kills the step of a crashed MPI engine" {
    build_mpi_sum
    launch "${TWO_BY_TWO[@]}" rankup --report r.json sh -c 'trap "" TERM; exec ./mpi_sum crash'
    # Open MPI 5's peers abort at once, and the final verdict can then come first.
    [[ $stderr =~ (ending\ the\ ranks,\ since|the\ job\ failed:)\ rank\ 1\ on\ n1\ was\ killed\ by\ signal\ 9 ]]
    assert_report '[.status, .first_failure.rank]' '["failed",1]'
}

# The example's last line holds the digest of its weights.
digest_of() {
    grep -o 'sha256 [0-9a-f]*' <<<"$1"
}

# bats test_tags=torch
@test "training that is killed and restarted, or warned and requeued, ends with the weights of an undisturbed run" {
    local undisturbed job
    local trainer=(python "$PROGRAMS/resumable.py" '--continue=%{resume}')
    local resume=(--resume 'step-*' --resume-marker whole)
    mkdir plain killed requeued
    cd plain
    launch srun --mpi=pmix -K -N2 rankup "${resume[@]}" "${trainer[@]}"
    undisturbed=$(digest_of "$output")

    cd ../killed
    launch srun --mpi=pmix -N2 rankup --store rankup --restarts 1 "${resume[@]}" "${trainer[@]}" --die-at 11
    assert_status 0
    assert_said 1 "attempt 0 failed: rank 1 on n2 was killed by signal 9"
    assert_said 1 "restarting (1 of 1) from step-10"
    assert_equal "$(digest_of "$output")" "$undisturbed"

    cd ../requeued
    printf '#!/bin/bash\n%s\n' "srun --mpi=pmix rankup --requeue-on USR1 --report r.json ${resume[*]@Q} ${trainer[*]@Q} --wait-at 7" >job.sh
    job=$(sbatch --parsable -N2 --time=10 --signal=USR1@60 --open-mode=append -o out job.sh)
    within 120 grep -qs "waiting for the warning" out
    # Slurm sends the warning once the job's end is that near, and looks every 30 s.
    scontrol update JobId="$job" TimeLimit=2
    release_requeued "$job" TimeLimit=10
    within 120 grep -q sha256 out || scontrol show job "$job"
    cat out
    assert_has "$(<out)" "resuming from step-7"
    assert_equal "$(digest_of "$(<out)")" "$undisturbed"
}

# Ends once it has had USR1 and the file $2 says that rankup has too: Slurm signals children first.
HEEDS_WARNING=(/bin/sh -c 'PATH=/bin; trap warned=1 USR1; touch "$1.$RANK"
    until [ "$warned" ] && grep -q "warned by" "$2"; do sleep 0.1 & wait; done' -)

@test "only the warned element of an array is requeued, and once" {
    local job
    printf '#!/bin/bash\n%s\n' "srun --mpi=pmix rankup --requeue-on USR1 ${HEEDS_WARNING[*]@Q} {up,out}.%{array_task}" >job.sh
    job=$(sbatch --parsable -N2 --array=1-2 -o 'out.%a' job.sh)
    within 60 test -e up.1.0 -a -e up.1.1 -a -e up.2.0 -a -e up.2.1
    # The last element has the array's own id.
    scancel --signal=USR1 "${job}_2"
    within 60 has_restarts "${job}_2" 1
    assert_equal "$(grep -c 'requeueing the job' out.2)" 1
    has_restarts "${job}_1" 0
}

@test "without scontrol a warned job ends with 75, and a cancelled one is neither restarted nor requeued" {
    local job
    in_background srun --mpi=pmix -N2 env PATH=/absent "$(command -v rankup)" --requeue-on USR1 "${HEEDS_WARNING[@]}" up err
    within 30 test -e up.0 -a -e up.1
    scancel --signal=USR1 --partition=all
    finish
    assert_status 75
    assert_said 1 "there is no scontrol here"
    rm up.*
    job=$(sbatch --parsable -N2 -o job.out --wrap "srun --mpi=pmix rankup --restarts 5 --requeue-on TERM --report r.json \
        sh -c 'touch up.\$RANK; exec sleep 600'")
    within 30 test -e up.0 -a -e up.1
    scancel "$job"
    within 60 queue_is_empty
    has_restarts "$job" 0
    assert_report '[.status, (.attempts | length)]' '["cancelled",1]'
}

@test "Slurm's signal reaches each engine once, by all descendants, the process group or the task's pid" {
    local counter=(rankup --watch python "$PROGRAMS/count_signals.py" USR1)
    in_background srun --mpi=pmix -N2 "${counter[@]}"
    within 60 test -s ready.0 -a -s ready.1
    scancel --signal=USR1 --partition=all
    finish_counting 0 1

    # As with cgroup tracking, which would need the machine's own cgroups.
    rm ready.* got.* enough
    in_background srun --mpi=pmix -N2 "${counter[@]}"
    within 60 test -s ready.0 -a -s ready.1
    kill -USR1 "$(<ready.0)" "$(<ready.1)"
    finish_counting 0 1

    rm ready.* got.* enough
    in_background srun -n1 "${counter[0]}" -n 2 "${counter[@]:1}"
    within 60 test -s ready.0 -a -s ready.1
    scancel --signal=USR1 --partition=all
    finish_counting 0 1

    rm ready.* got.* enough
    in_background "$ROOT/tests/throwaway-cluster" --conf ProctrackType=proctrack/pgid bash -c '
        srun --mpi=pmix -N2 "$@" & until [[ -s ready.0 && -s ready.1 ]]; do sleep 0.05; done
        scancel --signal=USR1 --partition=all; wait' bash "${counter[@]}"
    finish_counting 0 1
}

@test "a node that cannot see the checkpoint is named, at the start and at a restart" {
    mkdir n1 n2
    local task=(srun --mpi=pmix -N2 sh -c 'cd $SLURMD_NODENAME; exec rankup --resume "step-*" --restarts 3 "$@"' sh)
    launch "${task[@]}" sh -c '[ $RANK = 1 ] || { echo >step-1; exit 1; }'
    assert_status 125
    assert_said 1 "cannot be restarted in place: rank 1 on n2 cannot start: this node cannot see step-1"
    launch "${task[@]}" echo ran
    assert_refused 125 "rank 1 on n2 cannot start: this node cannot see step-1"
}

@test "the report tells of a start that another node could not make" {
    launch srun --mpi=pmix -N2 sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 600
        exec rankup --start-timeout 2 --report "r.json" true'
    assert_status 124
    assert_report '[.status, .reason, .exit_code]' '["failed","startup",124]'
}

@test "a short campaign of faults leaves no hang, no process and no false success" {
    local mpi
    for mpi in pmix none; do
        DEADLINE=140 launch "$ROOT/tests/throwaway-cluster" --nodes 3 --networks 2 --as-root \
            python "$PROGRAMS/campaign.py" --faults 12 --mpi "$mpi"
        assert_status 0
        assert_has "$output" "12 faults, 0 wrong"
    done
}
