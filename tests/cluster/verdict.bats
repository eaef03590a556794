#!/usr/bin/env bats
# Verdicts that depend on Slurm, or on real PyTorch across nodes.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TWO_BY_TWO=(srun --mpi=pmix -N2 --ntasks-per-node=2)

# bats test_tags=torch
@test "plain --watch names the rank that never came, when the others end by PyTorch's time-out" {
    launch "${TWO_BY_TWO[@]}" rankup --watch --report r.json python "$PROGRAMS/one_fails.py" stall --rank 2 --timeout 5
    assert_said 1 "timed out waiting, and rank 2 on n2 never came. 3 ranks are victims."
    assert_report '[.status, .first_failure.rank, .exit_code == '"$status"']' '["failed",2,true]'
}

# Slurm 26.05 sends such a TERM by itself, when an MPI program aborts or dies.
@test "a TERM in a job that runs on does not turn a failure into a cancellation" {
    local job=("${TWO_BY_TWO[@]}" rankup --nccl off --restarts 2 --report r.json sh -c)
    local all_up='touch up.$SLURM_JOB_ID.$RANK; until [ $(ls up.$SLURM_JOB_ID.* | wc -l) = 4 ]; do sleep 0.05; done'
    # Slurm signals a child before its shell, which would end with 0 after a single wait.
    local idle='while :; do sleep 0.1 & wait; done'
    local term='[ $RANK = 3 ] && scancel --signal=TERM $SLURM_JOB_ID; '$idle
    launch "${job[@]}" "[ %{attempt}.\$RANK = 0.1 ] && exit 9; [ %{attempt} = 0 ] && exec sleep 600; $term"
    assert_status 9
    assert_report '[.status, .first_failure.rank, .failed_ranks]' '["failed",1,1]'
    launch "${job[@]}" "[ \$RANK = 2 ] && echo 'application called MPI_Abort(MPI_COMM_WORLD, 7)' >&2; $all_up; $term"
    assert_status 7
    assert_said 1 "cannot be restarted in place: rank 2 on n2 called MPI_Abort with 7"
    launch "${job[@]}" "[ \$RANK = 2 ] && trap 'exit 6' TERM; $all_up; $term"
    assert_status 6
    # To a watcher alone: engines that all end before any watcher has it look like a failure.
    launch "${job[@]}" "trap 'exit 6' TERM; $all_up; [ \$RANK = 3 ] && kill \$PPID; $idle"
    assert_report '[.status, .exit_code]' '["cancelled",143]'
    launch "${job[@]}" '[ %{attempt}.$RANK = 0.1 ] && exit 9; [ %{attempt}.$RANK = 1.3 ] && scancel $SLURM_JOB_ID; exec sleep 600'
    within 30 grep -q '"final": true' r.json
    assert_report '[.status, .exit_code]' '["cancelled",143]'
}

@test "under srun stdout is read too, and a node's own fault is said to be that" {
    launch "${TWO_BY_TWO[@]}" rankup --nccl off --watch sh -c '[ $RANK -lt 2 ] && exec sleep 600
        printf "Traceback (most recent call last):\nImportError: libfoo\n"; seq 2000 | sed "s/^/warning: /" >&2
        touch failed.$RANK; until [ -e failed.2 -a -e failed.3 ]; do sleep 0.02; done; exit 1'
    assert_said 1 "1 more rank failed too. Both are on n2, with the same error."
    assert_said 1 "  | ImportError: libfoo"
}

# Whether it then comes last is up to Slurm, which may be slower with one node than with another.
@test "the summary waits half a second for output that Slurm has not taken" {
    local stepd wrote_at waited
    in_background srun --mpi=pmix -N2 rankup --nccl off --watch sh -c '[ $RANK = 0 ] && exec sleep 600
        stepd=$(ps -o ppid= -p $PPID); kill -STOP $stepd
        until ps -o stat= -p $stepd | grep -q T; do sleep 0.02; done
        echo $stepd $(date +%s%3N) >failed; echo unread >&2; exit 1'
    within 30 grep -q "the job failed" err
    read -r stepd wrote_at <failed
    waited=$(($(date +%s%3N) - wrote_at))
    kill -CONT "$stepd"
    finish
    assert_status 1
    ((waited >= 500)) || flunk "it waited $waited ms"
}

@test "a node that is lost after its ranks gave 0 does not fail the job" {
    local pid folder
    in_background srun --mpi=pmix -K -N2 rankup --nccl off --report r.json sh -c '
        [ $RANK = 1 ] && echo $$ ${RANKUP_HEARTBEAT_FILE%/*} >left && exit; until [ -e go ]; do sleep 0.05; done'
    within 30 test -s left
    read -r pid folder <left
    within 30 test ! -e "/proc/$pid"
    # The warning about this folder follows the rank's exit on the link to the head.
    within 30 eval 'rm -rf "$folder"; touch "$folder"; grep -q "cannot be made again" err'
    rm "$folder"
    for pid in $(marked rankup-keeper); do
        if grep -qzx SLURMD_NODENAME=n2 "/proc/$pid/environ"; then kill -KILL "$pid"; fi
    done
    within 30 grep -q "the job goes on" err
    touch go
    finish
    assert_status 0
    assert_report '[.status, .ranks[].status]' '["ok","ok","ok"]'
}

@test "under srun, tagged lines of up to 1,024 bytes stay whole" {
    launch "${TWO_BY_TWO[@]}" rankup -q --nccl off --tag sh -c 'yes $(printf %01014d $RANK) | head -n 1000'
    assert_equal "$(sort <<<"$output" | uniq -c | awk '{ print $1, length($3) }' | xargs)" "1000 1014 1000 1014 1000 1014 1000 1014"
}
