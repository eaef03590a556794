#!/usr/bin/env bats
# No save is cut short, and the right checkpoint is resumed from.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TWO=(rankup -n 2 --nccl off --env 'CKPT=%{resume}')

has_said() {
    grep -qF -- "$1" err
}

# finish_save PATTERN SAVER-ARGUMENT...: rank 1 fails in rank 0's save, which is then let finish.
finish_save() {
    rm -rf begun go saved
    in_background "${TWO[@]}" --grace 0 --resume "$1" python "$PROGRAMS/saver.py" "${@:2}"
    within 30 has_said "ending the ranks"
    within 30 has_said "waiting for"
    touch go
    DEADLINE=20 finish
    assert_status 3
}

@test "a rank that is writing a match finishes it, by any path and in any of its processes" {
    finish_save run/ckpt.pt file run/ckpt.pt
    assert_equal "$(<run/ckpt.pt)" "begun, and whole"
    assert_said 1 "waiting for run/ckpt.pt, which rank 0 on $HOSTNAME is writing, for up to 2m"
    mkdir 'scratch [1]' && ln -s 'scratch [1]' link
    finish_save "$PWD/l*k/step-*.pt" child 'scratch [1]/step-1.pt'
    assert_equal "$(<link/step-1.pt)" "begun, and whole"
}

@test "a temporary twin is written and renamed" {
    local twin
    for twin in step-1.pt.tmp step-1.tmp .step-1.pt.x8Zq tmpk3_9x; do
        finish_save 'step-*.pt' file "$twin" step-1.pt
        assert_equal "$(<step-1.pt)" "begun, and whole"
        rm step-1.pt
    done
}

@test "a folder gets all of its files, also where none is open at the failure" {
    finish_save 'step-*/' more step-1/model.pt
    [[ -e saved && -e step-1/optimizer.pt ]]
    finish_save 'step-*' file tmp-step-2/deep/model.pt tmp-step-2 step-2
    assert_equal "$(<step-2/deep/model.pt)" "begun, and whole"
    finish_save 'step-*' gaps step-3.tmp/shard step-3.tmp step-3
    [[ -d step-3 ]]
}

@test "a save gets no more than --checkpoint-timeout, and no other open file is waited for" {
    local path
    DEADLINE=30 launch "${TWO[@]}" --checkpoint-timeout 1 --resume 'step-*' python "$PROGRAMS/saver.py" file step-1
    assert_status 3
    assert_said 1 "step-1 was still being written after 1s, and may be torn"
    mkdir run-1 && touch run-1/train.log && touch -d '1 hour ago' run-1
    for path in other.pt elsewhere/run-1 run-1/train.log; do
        rm begun
        DEADLINE=30 launch "${TWO[@]}" --resume 'run-*' python "$PROGRAMS/saver.py" file "$path"
        assert_status 3
        assert_said 0 "waiting for"
    done
}

@test "a signal that rankup passes on waits for a save that would die of it, but not a second INT" {
    local signal
    for signal in USR1 TERM; do
        rm -f begun go
        in_background rankup --requeue-on USR1 --grace 0 --resume ckpt.pt python "$PROGRAMS/saver.py" file ckpt.pt
        within 30 test -e begun
        kill "-$signal" "$BACKGROUND"
        within 30 has_said "waiting for ckpt.pt"
        touch go
        DEADLINE=20 finish
        assert_equal "$(<ckpt.pt)" "begun, and whole"
    done
    rm begun go
    in_background env --default-signal=INT rankup --watch --grace 0 --resume ckpt.pt sh -c '
        trap "" INT; exec python "$0" file ckpt.pt' "$PROGRAMS/saver.py"
    within 30 test -e begun
    kill -INT "$BACKGROUND"
    within 30 has_said "waiting for ckpt.pt"
    kill -INT "$BACKGROUND"
    DEADLINE=20 finish
    assert_status 130
}

# It takes longer than a grace of 0, and than a second signal would take to come. Its line is one
# write, as print's pieces can mix with another rank's.
SAVES_ON_SIGNAL='
import os, signal, sys, time
got = []
for number in signal.SIGUSR1, signal.SIGTERM:
    signal.signal(number, lambda *_: got.append(1))
open("ready." + os.environ["RANK"], "w").close()
while not got:
    time.sleep(0.02)
time.sleep(1.5)
sys.stdout.write(f"saved after {len(got)}\n")'

@test "what a wrapper leaves behind gets the signal once, and its time" {
    local signal target
    for signal in USR1 TERM; do
        for target in "" -; do
            rm -f ready.*
            in_background setsid "${TWO[@]}" --requeue-on USR1 --grace 0 --checkpoint-timeout 1m \
                bash -c 'sh -c "python -c \"\$0\"; echo inner" "$0"; echo outer' "$SAVES_ON_SIGNAL"
            within 30 test -e ready.0 -a -e ready.1
            kill "-$signal" -- "$target$BACKGROUND"
            DEADLINE=30 finish
            assert_lines "saved after 1" "saved after 1"
            assert_said 0 "no new checkpoint"
        done
    done
}

@test "a wrapper's handler leaves the program one signal, passed on or not, and a forked worker none" {
    in_background rankup --requeue-on USR1 bash -c 'python -c "$0" & trap "kill -USR1 $!" USR1; wait' "$SAVES_ON_SIGNAL"
    within 30 test -e ready.0
    kill -USR1 "$BACKGROUND"
    DEADLINE=30 finish
    assert_lines "saved after 1"
    rm ready.0
    in_background rankup --watch --grace 6 bash -c 'python -c "$0" & trap exit TERM; wait' "$SAVES_ON_SIGNAL"
    within 30 test -e ready.0
    kill "$BACKGROUND"
    DEADLINE=30 finish
    assert_lines "saved after 1"
    in_background rankup --requeue-on USR1 python -c '
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: (print("saved", state), os._exit(0)))
state, parent = "old", os.getpid()
if os.fork() == 0:
    while os.getppid() == parent:
        time.sleep(0.02)
    time.sleep(1)
    os._exit(0)
state = "new"
open("forked", "w").close()
time.sleep(600)'
    within 30 test -e forked
    kill -USR1 "$BACKGROUND"
    DEADLINE=30 finish
    assert_lines "saved new"
}

@test "neither KILL nor a warning without a handler comes between two files of a folder" {
    local signal
    for signal in TERM USR1; do
        rm -rf begun go step-*
        in_background rankup --requeue-on USR1 --grace 0 --resume 'step-*' sh -c '
            trap "" TERM; exec python "$0" gaps step-1.tmp/shard step-1.tmp step-1' "$PROGRAMS/saver.py"
        within 30 test -e begun
        kill "-$signal" "$BACKGROUND"
        within 30 has_said "waiting for step-1.tmp"
        touch go
        DEADLINE=20 finish
        [[ -d step-1 ]]
    done
}

@test "a late suspension does not use up the time of what a wrapper has left behind" {
    in_background setsid "${TWO[@]}" --requeue-on USR1 --checkpoint-timeout 6 sh -c '
        [ $RANK = 0 ] && exec sh -c "$0"; sh -c "$0"; :' '
        trap "touch saving.$RANK; until [ -e go.$RANK ]; do sleep 0.05; done; echo saved; exit" USR1
        touch up.$RANK; while :; do sleep 0.05; done'
    within 20 test -e up.0 -a -e up.1
    kill -USR1 "$BACKGROUND"
    within 20 test -e saving.0 -a -e saving.1
    # Until no other timer of the watchers is pending, and then beyond the time-out.
    sleep 1.5
    kill -STOP -- "-$BACKGROUND"
    sleep 5
    kill -CONT -- "-$BACKGROUND"
    touch go.0
    within 20 has_lines 1
    sleep 0.3
    touch go.1
    finish
    assert_lines saved saved
}

@test "time in suspension counts against no deadline, whether the keeper is stopped too or not" {
    local keeper
    for keeper in '' rankup-keeper; do
        rm -f up.* saving.* go
        in_background setsid "${TWO[@]}" --requeue-on USR1 --checkpoint-timeout 3 --grace 0 sh -c '
            trap "touch saving.$RANK; until [ -e go ]; do sleep 0.05; done; echo saved; exit" TERM USR1
            touch up.$RANK; while :; do sleep 0.05; done'
        within 20 test -e up.0 -a -e up.1
        kill "-$([[ $keeper ]] && echo USR1 || echo TERM)" "$BACKGROUND"
        within 20 test -e saving.0 -a -e saving.1
        # shellcheck disable=SC2046 # there may be no pid
        kill -STOP -- "-$BACKGROUND" $(marked "${keeper:-none}")
        # Beyond the time-out.
        sleep 4
        # shellcheck disable=SC2046
        kill -CONT -- "-$BACKGROUND" $(marked "${keeper:-none}")
        sleep 0.3
        touch go
        finish
        assert_lines saved saved
    done
}

# picks PATTERN: prints the checkpoint.
picks() {
    launch rankup --nccl off --strict --resume "$@" echo '%{if_resume:%{resume}}'
    assert_status 0
}

@test "what is empty or temporary is passed over, and said to be" {
    mkdir -p c/step-{0400,0500/empty,0600} c/step-0700.orbax-checkpoint-tmp-1
    echo whole | tee c/step-{90.pt,0200.pt,0300.pt.tmp} c/step-0600/__0_0.distcp c/step-0700.orbax-checkpoint-tmp-1/state
    touch c/step-0250.pt
    mkdir c/step-0600/model && touch c/step-0600/model/.metadata
    picks 'c/step-*'
    assert_lines c/step-0200.pt
    assert_said 1 "passes over c/step-0600: it lacks the .metadata"
    assert_said 1 "passes over c/step-0500: it is empty"
    assert_said 1 "passes over c/step-0300.pt.tmp: its name is that of an unfinished save"
    assert_said 1 "passes over 1 more, down to c/step-0250.pt"
    picks 'c/step-90*' --resume-marker 'done'
    assert_lines ""
    assert_said 1 "it is a file, and --resume-marker asks for a folder"
    picks 'c/step-0[45]*'
    assert_lines ""
    launch rankup --resume 'c/step-0[45]*' echo '%{resume}'
    assert_lines c/step-0500
    assert_said 1 "although it is empty, since the command cannot do without"
}

@test "a choice that is not the newest by its time is pointed out" {
    echo whole | tee last.ckpt last-v2.ckpt
    touch -d '1 hour ago' last.ckpt
    picks 'last*.ckpt'
    assert_lines last-v2.ckpt
    assert_said 0 note
    touch -d '2 hours ago' last-v2.ckpt
    picks 'last*.ckpt'
    assert_said 1 "takes last-v2.ckpt, the last by its name, although last.ckpt is newer by"
}

# An engine that fails unless its checkpoint is whole.
LOADS='echo "$CKPT"; grep -q whole "$CKPT"'

@test "after two failures from one checkpoint the one before it is taken, and none is changed" {
    local before
    echo whole >step-1 && echo torn >step-2 && echo torn >step-3
    before=$(stat -c '%n %s %y' step-*)
    launch rankup --env 'CKPT=%{resume}' --restarts 4 --resume 'step-*' sh -c "$LOADS"
    assert_status 0
    assert_equal "${lines[*]}" "step-3 step-3 step-2 step-2 step-1"
    assert_said 3 "passes over step-3: two attempts in a row failed soon after starting from it"
    assert_equal "$(stat -c '%n %s %y' step-*)" "$before"
    launch rankup --env 'CKPT=%{resume}' --restarts 2 --resume 'step-[3]' sh -c "$LOADS"
    assert_equal "${lines[*]}" "step-3 step-3 step-3"
    assert_said 1 "there is no earlier checkpoint"
    launch rankup --env 'CKPT=%{resume}' --restarts 1 --resume 'step-*' sh -c "$LOADS"
    assert_status 1
    assert_said 1 "the last two attempts failed soon after starting from step-3"
}

@test "a checkpoint that is written again is a new one" {
    echo whole | tee step-1 step-2
    launch rankup --env 'CKPT=%{resume}' --restarts 3 --resume 'step-*' sh -c 'echo "$CKPT"; echo more >>step-2; exit 1'
    assert_equal "${lines[*]}" "step-2 step-2 step-2 step-2"
    launch rankup --env 'CKPT=%{resume}' --restarts 3 --resume 'step-*' sh -c '
        echo "$CKPT"; [ %{attempt} != 2 ] || echo again >step-2; exit 1'
    assert_equal "${lines[*]}" "step-2 step-2 step-1 step-2"
}

@test "a checkpoint that the command does not name is only offered" {
    echo whole >ckpt.pt
    launch rankup --strict --restarts 1 --resume ckpt.pt sh -c 'exit 1' '--c=%{resum}'
    assert_status 1
    assert_said 1 "so it is only offered in RANKUP_RESUME"
    assert_said 1 "restarting (1 of 1), and offering ckpt.pt in RANKUP_RESUME"
    assert_said 0 "resuming from"
    assert_said 1 "%{resum} in '--c=%{resum}' is no placeholder, and stays as it is; did you mean %{resume}?"
}

# warned_job HANDLER OPTION...
warned_job() {
    rm -f up
    in_background rankup "${@:2}" sh -c "$1"'; touch up; while :; do sleep 0.05; done' 'ckpt=%{resume}'
    within 20 test -e up
    kill -USR1 "$BACKGROUND"
}

@test "a requeue without a new checkpoint is pointed out" {
    warned_job : --requeue-on USR1,TERM
    finish
    assert_status 75
    assert_said 1 "no new checkpoint is likely to have appeared since SIGUSR1, of which every rank died"
    warned_job 'trap exit USR1' --requeue-on USR1 --resume 'step-*'
    finish
    assert_said 1 "no new checkpoint has appeared since SIGUSR1. Nothing matches --resume"
    warned_job 'trap "echo whole >step-1; exit" USR1' --requeue-on USR1 --resume 'step-*' --report r.json
    finish
    assert_said 0 "no new checkpoint"
    assert_report '[.status, .ended_by, .warned_by]' '["requeued","signal",10]'
    warned_job 'trap exit USR1' --requeue-on USR1 --resume 'step-*'
    finish
    assert_said 1 "no new checkpoint has appeared since SIGUSR1. The last is step-1"
    warned_job : --watch
    finish
    assert_status 138
    assert_said 1 "SIGUSR1 came from outside. If it warns of the time limit, add it to --requeue-on"
}
