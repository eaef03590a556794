#!/usr/bin/env bats
# Watching on one machine: verdicts, restarts, resuming, hangs, signals and the report.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TWO=(rankup -n 2 --nccl off)

@test "the summary has the traceback, from stderr or from the error file" {
    launch "${TWO[@]}" --report r.json python -c '
import os, time
time.sleep(600) if os.environ["RANK"] == "0" else {}["absent"]'
    assert_status 1
    assert_said 1 "the job failed: rank 1 on $HOSTNAME exited with status 1. 1 rank is a victim."
    assert_said 1 "  | KeyError: 'absent'"
    assert_report '[.status, .reason, .exit_code, .failed_ranks, .first_failure.rank, .ranks[].status]' \
        '["failed","engine",1,1,1,"victim","failed"]'
    launch rankup --watch sh -c 'echo noise >&2
        echo "{\"message\": {\"extraInfo\": {\"py_callstack\": \"recorded\"}}}" >$TORCHELASTIC_ERROR_FILE; exit 4'
    assert_status 4
    assert_said 1 "  | recorded"
    assert_said 0 "noise"
}

@test "a rank that has raised and hangs on is named before one that lost its connection" {
    launch "${TWO[@]}" sh -c 'if [ $RANK = 1 ]; then
            printf "Traceback (most recent call last):\nValueError\n" >&2; touch raised; exec sleep 600
        fi
        until [ -e raised ]; do sleep 0.05; done; echo "Connection closed by peer" >&2; exit 9'
    assert_status 1
    assert_said 1 "the job failed: rank 1 on $HOSTNAME raised an exception, and hung on."
}

@test "a very long traceback still marks its rank, and a handled one does not take a crash's blame" {
    launch "${TWO[@]}" sh -c 'if [ $RANK = 1 ]; then
            { echo "Traceback (most recent call last):"; seq 6000; } >text; cat text >&2; touch raised; exec sleep 600
        fi
        until [ -e raised ]; do sleep 0.05; done; echo "Connection closed by peer" >&2; exit 9'
    assert_said 1 "the job failed: rank 1"
    # The order to stop leaves before the report, so a watcher that sleeps after that has read it.
    launch "${TWO[@]}" --report r.json sh -c 'if [ $RANK = 1 ]; then
            until [ -e handled ]; do sleep 0.05; done; sleep 0.1; kill -SEGV $$
        fi
        echo "Traceback (most recent call last):" >&2; touch handled
        until grep -q signal.:.11 r.json && grep -q "^State:.S" /proc/$PPID/status; do sleep 0.05; done; exit 1'
    assert_status 139
}

@test "a suspended job is not hung" {
    in_background setsid "${TWO[@]}" --hang-timeout 2 sh -c 'until [ -e go ]; do echo; sleep 0.1; done'
    within 20 has_lines 2
    kill -STOP -- "-$BACKGROUND"
    # Beyond the time-out and two unanswered probes.
    sleep 14
    kill -CONT -- "-$BACKGROUND"
    touch go
    finish
    assert_status 0
}

@test "a signal for all that have rankup in their command line reaches the engine" {
    local pid pids=()
    in_background rankup --watch --env NEEDLE=1 python "$PROGRAMS/count_signals.py" USR1
    within 60 test -s ready.0
    for pid in $(marked '.*'); do
        if grep -qs NEEDLE "/proc/$pid/cmdline"; then pids+=("$pid"); fi
    done
    kill -USR1 "${pids[@]}"
    finish_counting 0
}

@test "a lost connection points to the rank that had ended with 0" {
    launch "${TWO[@]}" sh -c '[ $RANK = 0 ] || { echo "Connection closed by peer" >&2; exit 9; }'
    assert_status 9
    assert_said 1 "perhaps to rank 0 on $HOSTNAME, which had ended with 0"
}

@test "each restart has a new number, id and board, and the last failure gives the status" {
    launch rankup -n 2 --restarts 2 --report r.json --env 'A=%{attempt}' bash -c '
        echo $A $TORCHELASTIC_RESTART_COUNT/$TORCHELASTIC_MAX_RESTARTS; echo $RANKUP_NCCL_ID >id.$A.$RANK
        [[ $RANK = 0 ]] && exec sleep 600
        until [[ -s id.$A.0 ]]; do sleep 0.05; done; exit $((10 + A))'
    assert_status 12
    assert_lines "0 0/2" "0 0/2" "1 1/2" "1 1/2" "2 2/2" "2 2/2"
    assert_equal "$(cat id.* | uniq -c | awk '$1 == 2 && length($2) == 256' | sort -u | wc -l)" 3
    assert_said 1 "attempt 1 failed: rank 1"
    assert_said 1 "restarting (2 of 2)"
    assert_report '[.exit_code, .attempts[].first_failure.exit_code]' '[12,10,11,12]'
    launch rankup --restarts 1 --report r.json sh -c '[ %{attempt} = 0 ] && exit 3; exec python "$0"' \
        "$PROGRAMS/nccl_root.py"
    assert_status 0
    assert_has "$output" alive
    assert_report '[.status, .first_failure, .attempts[].status]' '["ok",null,"failed","ok"]'
}

@test "--resume takes the last whole checkpoint in version order, with or without watching" {
    local watch
    launch rankup --resume 'c/step-*' echo '--continue=%{resume}' go
    assert_lines go
    assert_said 1 "resuming from nothing"
    mkdir -p c/step-{9,10,11}
    touch c/step-{9,10}/done
    echo >c/step-12
    for watch in --watch --no-watch; do
        launch rankup "$watch" --resume 'c/step-*' --resume-marker 'done' sh -c 'echo $0 $RANKUP_RESUME' \
            '--continue=%{resume}'
        assert_lines "--continue=c/step-10 c/step-10"
    done
    launch rankup --resume 'c/step-*' echo '%{resume}'
    assert_lines c/step-12
    ln -s loop loop
    launch rankup --resume 'loop/*' echo ran
    assert_refused 125 "--resume cannot read loop"
}

@test "each restart picks anew, and warns if it finds nothing" {
    launch "${TWO[@]}" --restarts 2 --resume 'step-*' sh -c '[ $RANK = 0 ] || exit 0; echo %{attempt} "$@"
        case %{attempt} in 0) exit 1 ;; 1) echo >step-1; exit 1 ;; esac' sh '--from=%{resume}'
    assert_status 0
    assert_lines 0 1 "2 --from=step-1"
    assert_said 1 "nothing matches --resume step-*"
}

@test "all ranks get one seed" {
    launch "${TWO[@]}" --seed 0 sh -c 'echo $RANKUP_SEED $PYTHONHASHSEED %{seed}'
    assert_lines "0 0 0" "0 0 0"
    launch "${TWO[@]}" --seed random printenv RANKUP_SEED
    assert_equal "${lines[0]}" "${lines[1]}"
    assert_said 1 "seed ${lines[0]}"
}

@test "a hang names the stopped rank, or the first to fall silent, and can be restarted" {
    launch "${TWO[@]}" --hang-timeout 1 --report r.json sh -c '[ $RANK = 1 ] && kill -STOP $$; exec sleep 600'
    assert_status 124
    assert_said 1 "the job hung: no output or heartbeat for 1s (--hang-timeout); rank 1 on $HOSTNAME is stopped"
    assert_report '[.status, .exit_code, .ranks[1].status]' '["hung",124,"hung"]'
    launch "${TWO[@]}" --hang-timeout 2 --restarts 1 sh -c '[ %{attempt} = 1 ] && exit
        if [ $RANK = 1 ]; then touch up; else until [ -e up ]; do sleep 0.05; done; sleep 0.2; echo late; fi
        exec sleep 600'
    assert_status 0
    assert_said 1 "attempt 0 hung: no output or heartbeat for 2s (--hang-timeout); rank 1 on $HOSTNAME fell silent first"
}

@test "one rank's output or heartbeat keeps a job alive" {
    launch "${TWO[@]}" --hang-timeout 2 bash -c '[[ $RANK = 0 ]] && until [[ -e end ]]; do sleep 0.1; done && exit
        for _ in {1..25}; do echo; sleep 0.1; done
        for _ in {1..25}; do touch "$RANKUP_HEARTBEAT_FILE"; sleep 0.1; done; touch end'
    assert_status 0
}

@test "a signal reaches each engine once, however it was sent" {
    local target pids
    for target in launcher watchers group; do
        rm -f ready.* got.* enough
        in_background setsid "${TWO[@]}" python "$PROGRAMS/count_signals.py" USR1
        within 60 test -s ready.0 -a -s ready.1
        case $target in
        launcher) pids=("$BACKGROUND") ;;
        watchers) pids=("$(<ready.0)" "$(<ready.1)") ;;
        group) pids=("-$BACKGROUND") ;;
        esac
        kill -USR1 -- "${pids[@]}"
        finish_counting 0 1
    done
}

@test "an engine that has left the process group still gets its signal" {
    in_background setsid rankup --watch python "$PROGRAMS/count_signals.py" USR2 --own-group
    within 60 test -s ready.0
    kill -USR2 -- "-$BACKGROUND"
    finish_counting 0
}

@test "after TERM a checkpoint gets its time, and nothing is restarted or counted as a failure" {
    in_background "${TWO[@]}" --restarts 3 --grace 0 --checkpoint-timeout 1m --report r.json sh -c '
        trap "[ $RANK = 0 ] && touch gone && exit 5; until [ -e gone ]; do sleep 0.05; done; sleep 1; echo saved; exit 6" TERM
        sleep 600 & wait'
    within 20 count_is 2 sleep
    kill "$BACKGROUND"
    finish
    assert_status 143
    assert_lines saved
    assert_report '[.status, .exit_code, .first_failure, (.attempts | length)]' '["cancelled",143,null,1]'
}

@test "a warning for one rank reaches all, and without Slurm the status asks for a requeue" {
    in_background "${TWO[@]}" --requeue-on usr1 --checkpoint-timeout 3 --restarts 1 --report r.json sh -c '
        trap "echo saved; [ $RANK = 0 ] && exit 1" USR1; echo $PPID >watcher.$RANK; sleep 600 & wait; wait'
    within 20 count_is 2 sleep
    kill -USR1 "$(<watcher.0)"
    finish
    assert_status 75
    assert_lines saved saved
    assert_said 1 "1 rank did not end in time (--checkpoint-timeout)"
    assert_report '[.status, .reason, .exit_code]' '["requeued","preempted",75]'
}

@test "the report starts as running, and has each rank's place, times and memory" {
    echo stale >r.json
    launch "${TWO[@]}" --report r.json python -c '
import json, os
block = b"x" * (80 << 20)
os.write(1, json.load(open("r.json"))["status"].encode() + b"\n")'
    assert_lines running running
    assert_report '[.version, .status, .reason, .exit_code, .final, .failed_ranks]' '[1,"ok",null,0,true,0]'
    assert_report '[.ranks[] | .status == "ok" and .peak_memory_bytes > 80 * 1048576 and .started <= .ended
        and (.ended | test("^20..-..-..T..:..:..[.]...Z$")) and (.placement.cpus | test("^[0-9]"))]' '[true,true]'
    assert_equal "$(find . -name '.rankup-*')" ""
}

@test "the report is JSON whatever a rank prints, and tells of failed starts too" {
    launch rankup --report 'new/%{step}.json' sh -c 'head -c 100000 /dev/urandom >&2; printf "\n\0\377\"\\\\end" >&2; exit 2'
    assert_status 2
    python -c 'import json; assert json.load(open("new/0.json"))["first_failure"]["stderr_tail"].endswith("\\end")'
    # One of these fills the tail to its last byte.
    for width in 168 170 173; do
        launch rankup --report r.json sh -c "yes \$(printf %0160d 0) | head -n 18 >&2; printf %0${width}d 1 >&2; exit 2"
        assert_report '.first_failure.stderr_tail[-2:]' '"01"'
    done
    launch "${TWO[@]}" --report r.json no-such-program
    assert_report '[.status, .reason, .exit_code, (.first_failure.message | test("command not found"))]' \
        '["failed","startup",127,true]'
    launch rankup --report r.json --bnd near true
    assert_report '[.status, .reason, .exit_code]' '["failed","usage",125]'
    launch rankup --report /proc/absent/r.json echo ran
    assert_refused 125 "cannot write the report /proc/absent/r.json"
}

@test "a killed watcher or keeper fails the job, and leaves nothing" {
    local victim
    for victim in watcher keeper; do
        in_background "${TWO[@]}" --restarts 1 --report r.json sh -c '
            echo $PPID >watcher.$RANK; echo $RANKUP_HEARTBEAT_FILE >file.$RANK; setsid sleep 600 & exec sleep 600'
        within 20 count_is 4 sleep
        if [[ $victim == watcher ]]; then kill -KILL "$(<watcher.1)"; else kill -KILL "$(marked rankup-keeper)"; fi
        finish
        if [[ $victim == watcher ]]; then
            assert_status 137
            assert_said 1 "cannot be restarted in place: rank 1 on $HOSTNAME was lost: its watcher"
        else
            assert_status 124
            assert_said 1 "the job failed: lost the keeper on $HOSTNAME"
        fi
        assert_report '[.status, .reason, .exit_code]' "[\"failed\",\"node_lost\",$status]"
        count_is 0 'sleep|rankup.*|signal-witness'
        [[ ! -e $(<file.0) && ! -e $(<file.1) ]]
    done
}

@test "a stopped watcher or keeper does not hang the job" {
    launch "${TWO[@]}" sh -c 'if [ $RANK = 0 ]; then kill -STOP $PPID; touch stopped; exec sleep 600; fi
        until [ -e stopped ]; do sleep 0.05; done; exit 3'
    assert_status 3
    in_background rankup --link-timeout 1 sh -c 'touch up; until [ -e go ]; do sleep 0.05; done'
    within 20 test -e up
    kill -STOP "$(marked rankup-keeper)"
    touch go
    finish
    assert_status 124
    assert_said 1 "lost the keeper on $HOSTNAME (it does not answer)"
}

@test "--no-watch undoes what implies --watch, and then rankup execs" {
    RANKUP_OPTIONS='--tag --restarts 2' launch bash -c 'echo $$; exec rankup --no-watch sh -c "echo \$\$"'
    assert_equal "${lines[0]}" "${lines[1]}"
}

@test "one keeper takes 256 simulated nodes through a failure and a restart, or names its limit" {
    launch "$RANKUP_BUILD/contrib/bench/many_nodes" 256
    assert_status 0
    assert_said 1 "attempt 0 failed: rank 2047 on node00255"
    launch bash -c 'ulimit -n 200; exec rankup echo ran'
    assert_status 125
    assert_said 1 "this job needs 290 open files and may have 200; raise ulimit -Hn"
}
