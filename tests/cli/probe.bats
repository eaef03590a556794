#!/usr/bin/env bats
# The probe leaves a Python engine as it is, and gives its stacks. No test here needs PyTorch.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

ONE=(rankup -q --nccl off --watch)
TWO=(rankup -q --nccl off -n 2)
# Without squeue, which would look for a cluster.
STATUS=(env "PATH=$RANKUP_BUILD" rankup-status)
HAS_PROBE='import sys; print("_rankup_probe" in sys.modules)'

# assert_unchanged COMMAND...: it prints the same with the probe and without.
assert_unchanged() {
    local without
    launch "${ONE[@]}" --no-probe "$@"
    assert_status 0
    without=$output$stderr
    launch "${ONE[@]}" "$@"
    assert_status 0
    assert_equal "$output$stderr" "$without"
}

@test "sys.path, PYTHONPATH, threads, signals and the user's sitecustomize are as without the probe" {
    mkdir own
    echo 'import sys; sys.customized = getattr(sys, "customized", 0) + 1' >own/sitecustomize.py
    cat >show.py <<'END'
import os, signal, sys, threading
print(sys.path, os.environ.get("PYTHONPATH"), getattr(sys, "customized", 0), threading.enumerate()[1:])
print(getattr(sys.modules.get("sitecustomize"), "__file__", None), "torch" in sys.modules)
print([signal.getsignal(n) for n in signal.valid_signals()], signal.pthread_sigmask(0, []))
END
    assert_unchanged python show.py
    assert_unchanged --env "PYTHONPATH=$PWD/own:/nowhere" python show.py
    assert_has "$output" "$PWD/own:/nowhere 1"
    assert_unchanged sh -c 'PYTHONPATH=$PYTHONPATH:own python show.py; true'
    echo 'raise ValueError("broken")' >own/sitecustomize.py
    assert_unchanged --env PYTHONPATH=own python show.py
    assert_has "$stderr" "ValueError: broken"
}

@test "the probe is in an engine behind a wrapper, and in none of its children" {
    cat >parent.py <<END
import multiprocessing, os, subprocess, sys
def count_threads():
    print(len(os.listdir("/proc/self/task")))
if __name__ == "__main__":
    $HAS_PROBE
    subprocess.run([sys.executable, "-c", '$HAS_PROBE'])
    for way in "fork", "spawn":
        child = multiprocessing.get_context(way).Process(target=count_threads)
        child.start()
        child.join()
END
    launch "${ONE[@]}" sh -c 'python -c pass; python parent.py; true'
    assert_equal "$(xargs <<<"$output")" "True False 1 1"
    printf '%s\n' "#!$(command -v python)" 'import subprocess, sys; subprocess.run(sys.argv[2:])' >conda
    chmod +x conda
    launch "${ONE[@]}" ./conda run python -c "$HAS_PROBE"
    assert_lines True
}

@test "there is no probe in a plain start, with --no-probe, or under python -I" {
    launch rankup -q --nccl off python -c "$HAS_PROBE"
    assert_lines False
    launch "${ONE[@]}" --no-probe sh -c 'echo "${PYTHONPATH-none}"'
    assert_lines none
    launch "${TWO[@]}" --hang-timeout 2 python -I -c 'import time; time.sleep(600)'
    assert_status 124
    assert_said 1 "the job hung: no output or heartbeat for 2s (--hang-timeout); rank"
    assert_said 0 stack
    launch rankup --no-probe --stall-timeout 1m true
    assert_refused 125 "--stall-timeout needs the probe"
}

@test "--stall-timeout says when it has no probe to go by" {
    in_background "${TWO[@]}" --stall-timeout 1 sh -c 'PYTHONPATH=. python -c "import time; time.sleep(600)"'
    within 60 grep -q "no Python with the probe runs here" err
    kill "$BACKGROUND"
    finish
    assert_said 1 "--stall-timeout sees nothing without"
}

@test "a probe that cannot start, or loses its descriptor, harms nothing" {
    launch "${ONE[@]}" sh -c 'RANKUP_INTERNAL_PROBE="nowhere ${RANKUP_INTERNAL_PROBE#* }" python -c "print(1)"'
    assert_status 0
    assert_equal "$output$stderr" 1
    launch "${ONE[@]}" --hang-timeout 2 python -c '
import os, time
os.closerange(3, 100)
files = [open("kept", "a") for _ in range(5)]
time.sleep(600)'
    assert_status 124
    assert_equal "$(<kept)" ""
}

@test "a signal that the main thread waits for is never taken by the probe" {
    launch "${ONE[@]}" python -c '
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.kill(os.getpid(), signal.SIGUSR1)
print(signal.sigwait([signal.SIGUSR1]).name)'
    assert_lines SIGUSR1
}

write_stuck() {
    cat >stuck.py <<'END'
import ctypes, os, pathlib, time
def compute():
    ctypes.PyDLL(None).sleep(600)
    print("the call was interrupted")
def wait():
    time.sleep(600)
pathlib.Path("up" + os.environ["RANK"]).touch()
compute() if os.environ["RANK"] == "1" else wait()
END
}

@test "without PyTorch the stacks are compared, also that of a rank that holds the GIL" {
    write_stuck
    launch rankup -n 3 --nccl off --hang-timeout 3 --report r.json --log-dir logs python stuck.py
    assert_status 124
    assert_said 1 "one stack stands out: rank 1 on $HOSTNAME holds the GIL at:"
    assert_said 1 "  | stuck.py:3 in compute"
    assert_said 1 "The stack of 2 ranks (0,2):"
    assert_report '[.first_failure.rank, .diagnosis.kind, .diagnosis.certainty]' '[1,"odd_stack","guess"]'
    assert_has "$(cat logs/*/attempt_0/1/stacks.txt)" 'stuck.py", line 8 in <module>'
    assert_equal "$output" ""
}

@test "rankup-status shows a local job, and disturbs neither a call in C nor a stopped rank" {
    write_stuck
    in_background "${TWO[@]}" --report r.json python stuck.py
    within 60 test -e up0 -a -e up1
    within 60 grep -q '"pid": [0-9]' r.json
    local job
    job=$(jq -r .job r.json)
    within 60 eval 'launch "${STATUS[@]}" --STACKS " $job"; [[ $output == *"stuck.py:3 in compute"* ]]'
    assert_status 0
    assert_has "$output" "job $job.0, attempt 0, running"
    launch "${STATUS[@]}"
    assert_has "$output" "job $job.0,"
    kill -STOP "$(jq '.ranks[0].pid' r.json)"
    launch "${STATUS[@]}" --json "$job.0"
    assert_equal "$(jq -c '[.version, .status, .ranks[].answers]' <<<"$output")" '[1,"running",true,true]'
    launch "${STATUS[@]}" "$job.1"
    assert_status 125
    kill -CONT "$(jq '.ranks[0].pid' r.json)"
    kill "$BACKGROUND"
    finish
    assert_equal "$output" ""
}

@test "an engine whose threads fight for the GIL and make garbage outlives many questions" {
    cat >busy.py <<'END'
import os, threading
class Cycle:
    def __init__(self):
        self.own, self.local = self, threading.local()
def recurse(depth):
    return sum(recurse(depth - 1) for _ in range(2)) if depth else bool(Cycle())
def work():
    go.wait()
    while not done:
        recurse(8)
done, go = False, threading.Event()
threads = [threading.Thread(target=work) for _ in range(64)]
[thread.start() for thread in threads]
print("up")
go.set()
while not os.path.exists("enough"):
    threads[0].join(0.1)
done = True
END
    in_background "${ONE[@]}" --report r.json python busy.py
    within 100 test -s out
    for _ in {1..8}; do launch "${STATUS[@]}" --stacks "$(jq -r .job r.json)"; done
    touch enough
    finish
    assert_status 0
}

@test "rankup-status refuses what is no job, and rankup status runs a program of that name" {
    launch "${STATUS[@]}" '12;3'
    assert_status 125
    assert_has "$stderr" "'12;3' is no job"
    launch "${STATUS[@]}" --stack
    assert_has "$stderr" "unknown option '--stack'"
    printf '#!/bin/sh\necho mine\n' >status
    chmod +x status
    PATH=$PWD:$PATH launch rankup -q --nccl off status
    assert_lines mine
}
