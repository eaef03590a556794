#!/usr/bin/env bats
# Which rank a verdict names, and with which words. Shells print what NCCL and PyTorch would.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TWO=(rankup -n 2 --nccl off)
THREE=(rankup -n 3 --nccl off)

@test "when ranks time out, the one that did not is named, though one is late and all hear of it" {
    launch "${THREE[@]}" --report r.json sh -c 'ulimit -c 0
        echo "[E1229 a.cpp:1] Received a dump signal due to a collective timeout" >&2
        [ $RANK = 2 ] && exec sleep 600
        sleep $((2 * RANK)); echo "[E1229 a.cpp:1] timeout watchdog detected operation timeout" >&2; kill -ABRT $$'
    assert_status 134
    assert_said 1 "the job failed: 2 ranks timed out waiting, and rank 2 on $HOSTNAME never came. 2 ranks are victims."
    assert_said 0 network
    assert_report '[.status, .first_failure.rank, .ranks[].status]' '["failed",2,"victim","victim","hung"]'
}

@test "a rank that left with 0 is named for a time-out, and for a hang" {
    launch "${THREE[@]}" sh -c '[ $RANK = 1 ] && exit; echo "NCCL operation timed out" >&2; exit 1'
    assert_status 1
    assert_said 1 "the job failed: 2 ranks timed out waiting, and rank 1 on $HOSTNAME left early, with status 0."
    launch "${THREE[@]}" --hang-timeout 1 --report r.json sh -c '[ $RANK = 1 ] || exec sleep 600'
    assert_status 124
    assert_report '[.status, .first_failure.rank]' '["hung",1]'
}

@test "a crash that shows only after the TERM outranks a lost connection" {
    launch "${TWO[@]}" sh -c 'ulimit -c 0; if [ $RANK = 1 ]; then
            trap "kill -SEGV $$" TERM; touch up; sleep 600 & wait
        fi
        until [ -e up ]; do sleep 0.05; done; echo ncclRemoteError >&2; exit 1'
    assert_status 139
    assert_said 1 "the job failed: rank 1 on $HOSTNAME was killed by signal 11"
}

@test "a rank that crashes after it has raised a lost connection is a victim of one that is slower to die" {
    launch "${TWO[@]}" --report r.json sh -c 'ulimit -c 0; if [ $RANK = 1 ]; then
            trap "kill -KILL $$" TERM; touch up; sleep 600 & wait
        fi
        until [ -e up ]; do sleep 0.05; done
        printf "Traceback (most recent call last):\nRuntimeError: Connection closed by peer\n" >&2; kill -SEGV $$'
    assert_status 137
    assert_said 1 "the job failed: rank 1 on $HOSTNAME was killed by signal 9"
    assert_report '[.ranks[].status]' '["victim","failed"]'
}

@test "an error on a hidden rank's stdout is shown, with the folder of its logs" {
    launch "${TWO[@]}" --show-ranks 0 --log-dir logs --report r.json python -c '
import logging, os, sys, time, warnings
logging.basicConfig(stream=sys.stdout)
warnings.warn("harmless")
try:
    time.sleep(600) if os.environ["RANK"] == "0" else {}["absent"]
except KeyError:
    logging.exception("the step failed")
    sys.exit(1)'
    assert_said 1 "  | KeyError: 'absent'"
    assert_said 0 harmless
    assert_said 1 "Its logs are in $(echo logs/*/attempt_0/1). Its last words, on stdout:"
    assert_report '.first_failure | [(.stdout_tail | test("KeyError")), (.stderr_tail | test("harmless")), .log_folder]' \
        "[true,true,\"$(echo logs/*/attempt_0/1)\"]"
}

@test "a wrong command is not restarted, and its verdict is the same each time" {
    # Rank 0 fails second, but within the second that it has, however slowly Python starts.
    launch "${TWO[@]}" --restarts 3 --report r.json sh -c 'error=$(python trian.py 2>&1); status=$?; : >ran.$RANK
        until [ -e ran.0 ] && [ $RANK = 1 -o -e failed ]; do sleep 0.02; done
        echo "$error" >&2; : >failed; exit $status'
    assert_status 2
    assert_said 1 "is not restarted, since its command is wrong: rank 0 on $HOSTNAME exited with status 2."
    assert_said 1 "1 more rank failed too. Both are on $HOSTNAME, with the same error."
    assert_report '[.status, (.attempts | length)]' '["failed",1]'
}

@test "a process that is slow to die is waited for, and the job is restarted" {
    # Where Yama is on, the engine must allow its tracer.
    in_background "${TWO[@]}" --restarts 1 --grace 0 python -c '
import ctypes, os, pathlib, sys, time
if sys.argv[1] == "0" and os.environ["RANK"] == "0":
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
    pathlib.Path("pid").write_text(str(os.getpid()))
    time.sleep(600)
while not os.path.exists("held"):
    time.sleep(0.05)
sys.exit(sys.argv[1] == "0")' '%{attempt}'
    within 20 test -s pid
    python "$PROGRAMS/hold_dead.py" "$(<pid)" release 3>&- &
    within 40 grep -q "still there 10s after SIGKILL" err
    touch release
    finish
    assert_status 0
    assert_said 1 "restarting (1 of 1)"
}

@test "a rank's stack is shown although one of its processes is stopped" {
    launch rankup --hang-timeout 2 python -c '
import faulthandler, os, signal, subprocess, time
dump = open(os.environ["RANKUP_STACK_FILE"], "a")
faulthandler.register(signal.SIGUSR2, dump)
print(os.getpid(), int(signal.SIGUSR2), file=dump, flush=True)
subprocess.Popen(["sh", "-c", "kill -STOP $$"])
def load_batch():
    time.sleep(600)
load_batch()'
    assert_said 1 "the job hung: no output or heartbeat for 2s (--hang-timeout); rank 0 on $HOSTNAME has a process"
    assert_said 1 "in load_batch"
}

@test "a cleaner of temporary folders fails no healthy job, and hides no hang" {
    launch env PYTHONPATH="$ROOT/contrib/python/src" rankup --hang-timeout 3 python -c '
import os, shutil, time
from rankup._watch import touch_heartbeat
path = os.environ["RANKUP_HEARTBEAT_FILE"]
for _ in range(4):
    shutil.rmtree(os.path.dirname(path))
    touch_heartbeat(path)
os.unlink(os.environ["RANKUP_HEARTBEAT_FILE"])
open(path, "w").close()'
    assert_status 0
    launch rankup --hang-timeout 1.5 sh -c 'while :; do rm -rf "${RANKUP_HEARTBEAT_FILE%/*}"; sleep 0.2; done'
    assert_status 124
}

@test "many quick restarts do not each write the whole report" {
    launch rankup -q --nccl off --restarts 400 --report r.json sh -c 'stat -c %s r.json; exit 3'
    assert_report '[.final, (.attempts | length)]' '[true,401]'
    # A report with n attempts is followed by a pause of n ms.
    (($(tail -n 200 <<<"$output" | uniq | wc -l) < 150))
}

@test "an out-of-memory kill is told from another, by stand-ins for the step's cgroup files" {
    local script='mount -t tmpfs none /sys/fs/cgroup && mkdir -p /sys/fs/cgroup/job_1/step_batch &&
        printf "oom 5\noom_kill 2\n" >/sys/fs/cgroup/job_1/step_batch/memory.events &&
        echo 0::/job_1/step_batch/user/task_0 >cgroup && mount --bind cgroup /proc/$$/cgroup && exec "$@"'
    launch unshare -Urm sh -c "$script" sh rankup --restarts 1 --report r.json sh -c '[ %{attempt} = 1 ] && exit
        printf "oom 6\noom_kill 3\n" >/sys/fs/cgroup/job_1/step_batch/memory.events; kill -KILL $$'
    assert_status 0
    assert_said 1 "attempt 0 failed: rank 0 on $HOSTNAME was killed by signal 9 (SIGKILL), for lack of memory"
    assert_said 1 "so srun may exit with 1 whatever the job comes to"
    launch unshare -Urm sh -c "$script" sh rankup --watch sh -c 'kill -KILL $$'
    assert_status 137
    assert_said 0 memory
}
