#!/usr/bin/env bats
# --standby, with small packages in a site-packages of the test's own. No test here needs PyTorch.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

ONE=(rankup -q --nccl off --restarts 1 --standby)
SITE=lib/site-packages

# install NAME [CODE]: a package that notes each process that imports it.
install() {
    mkdir -p "$SITE/$1"
    export PYTHONPATH=$PWD/$SITE:$PWD/editable
    printf '%s\n' "import os" "${2-}" "open('$1.pids', 'a').write(f'{os.getpid()}\n')" >"$SITE/$1/__init__.py"
}

# script FILE CODE: runs the code, and in attempt 0 then waits for the file `fail`.
script() {
    cat >"$1" <<END
import os, sys, time
warm = "heavy" in sys.modules
$2
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    while not os.path.exists("fail"):
        time.sleep(0.02)
    sys.exit(3)
open("warm" if warm else "cold", "w")
END
}

is_waiting() {
    STANDBY=$(sed -n '2,$p' heavy.pids 2>/dev/null | tail -n 1)
    [[ $STANDBY ]] && grep -qs unix_stream "/proc/$STANDBY/wchan"
}

await_standby() {
    within 200 is_waiting
}

# restart warm|cold
restart() {
    touch fail
    finish
    assert_status 0
    [[ -e $1 ]] || flunk "the restart was not $1"
    count_is 0 'python.*'
    rm -f fail "$1" ./*.pids
}

@test "a script, a module and a program cannot tell their standby from a cold start" {
    install heavy 'import sys; os.environ["OF_HEAVY"] = "1"; sys.path.append("/of/heavy"); print("banner")
kept = os.fdopen(os.dup(2), "w", buffering=1)'
    script show.py 'import signal, traceback
def show():
    print(sys.argv, sys.orig_argv[1:], sys.path, sorted(vars(sys.modules["__main__"])), __file__, __spec__ and __spec__.name)
    print([each for each in sorted(os.environ.items()) if not any(word in each[0] for word in ("_FILE", "PORT", "KEEPER", "PROBE", "RUN_ID", "ADDRESS", "TEST_", "DEFAULTS"))])
    print(os.sched_getaffinity(0), os.nice(0), os.sched_getscheduler(0), open("/proc/self/oom_score_adj").read())
    print(signal.pthread_sigmask(0, []), signal.sigpending(), os.getpgrp() == os.getpgid(os.getppid()), len(traceback.extract_stack()))
show()
import heavy
show()
print(sorted(os.listdir("/proc/self/fd")).__len__(), __builtins__.__import__ if __spec__ is None else "")
print("by a copy of stderr", file=heavy.kept)
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "1":
    print(input())'
    sed -i "1i #!$(command -v python)" show.py
    chmod +x show.py
    echo typed >input
    local -A standby=([cold]=--no-standby [warm]=--standby)
    for way in "python -u show.py" "python -m show" ./show.py; do
        for start in cold warm; do
            rm -rf step-1 logs
            # shellcheck disable=SC2086 # the words of the command
            in_background sh -c 'exec "$@" <input' - "${ONE[@]}" "${standby[$start]}" --resume 'step-*' \
                --env 'FROM=%{resume}' --log-dir logs $way 'a b' '--from=%{resume}' '%{attempt}'
            if [[ $start == warm ]]; then await_standby; else within 60 test -e heavy.pids; fi
            echo saved >step-1
            restart "$start"
            cat logs/*/attempt_1/0/std{out,err}.log >"$start.log"
        done
        diff cold.log warm.log
        assert_has "$(<warm.log)" "'a b', '--from=step-1', '1']"
        assert_has "$(<warm.log)" $'typed\nby a copy of stderr'
        assert_said 0 warning:
    done
}

@test "the user's own and editable modules are read afresh, also where a package imports them" {
    install heavy
    install mixed 'import heavy
try:
    import plugin
except BaseException:
    plugin = None'
    install shadowed
    mkdir editable
    echo 'version = 1' | tee editable/plugin.py shadowed.py >own.py
    script train.py 'import own, mixed, shadowed; print(own.version, mixed.plugin.version, shadowed.version, 1)'
    in_background "${ONE[@]}" python train.py
    await_standby
    sed -i 's/1)$/22)/; s/= 1$/= 22/' editable/plugin.py shadowed.py own.py train.py
    restart warm
    assert_lines "1 1 1 1" "22 22 22 22"
}

@test "a variable that the script sets before an import has its effect, also after an edit" {
    install early 'seen = os.environ.get("MODE")'
    install heavy 'seen = dict(os.environ.copy()).get("MODE")'
    script train.py 'import early; os.environ["MODE"] = "old"; import heavy; print(early.seen, heavy.seen)'
    in_background "${ONE[@]}" python train.py
    await_standby
    restart warm
    assert_lines "None old" "None old"
    in_background "${ONE[@]}" python train.py
    await_standby
    sed -i 's/"old"/"new"/' train.py
    restart cold
    assert_lines "None old" "None new"
    assert_said 1 "attempt 1 starts cold, since the standby imported heavy with another MODE than the script has set"
}

@test "so has one that it sets before a submodule's, and one that no import can have read costs nothing" {
    install heavy
    echo 'import os; seen = os.environ.get("MODE")' >"$SITE/heavy/config.py"
    script train.py 'os.environ["OTHER"] = os.environ["TORCHELASTIC_RESTART_COUNT"]; import heavy
from heavy import config; print(config.seen)'
    in_background "${ONE[@]}" python train.py
    await_standby
    restart warm
    in_background "${ONE[@]}" python train.py
    await_standby
    sed -i 's/^from heavy/os.environ["MODE"] = "new"; &/' train.py
    restart cold
    assert_lines None new
}

@test "a script that has connected is not started twice for a variable, but warned of" {
    install heavy 'os.getenv("MODE")'
    script train.py 'import socket; link = socket.socketpair()
os.environ["MODE"] = os.environ["TORCHELASTIC_RESTART_COUNT"]; import heavy'
    in_background "${ONE[@]}" python train.py
    await_standby
    restart warm
    assert_said 1 "the standby has imported heavy with another MODE than the script has set"
}

@test "a standby that does not fit the new attempt gives way to a cold start" {
    install heavy 'seen = os.environ.get("RANKUP_RESUME")'
    script train.py 'import heavy; print(heavy.seen)'
    in_background "${ONE[@]}" --resume 'step-*' python train.py '--from=%{resume}'
    await_standby
    echo saved >step-1
    restart cold
    assert_lines None step-1
    assert_said 1 "starts cold, since the standby has loaded heavy with another RANKUP_RESUME"
    install heavy 'import sys; "--help" in sys.argv; seen = sys.argv[1:]'
    in_background "${ONE[@]}" python train.py '%{attempt}'
    await_standby
    restart cold
    assert_lines "['0']" "['1']"
    cp train.py train-0.py && cp train.py train-1.py
    in_background "${ONE[@]}" python 'train-%{attempt}.py'
    await_standby
    restart cold
    assert_said 1 "was started for another script"
    in_background "${ONE[@]}" python train.py
    await_standby
    mkdir "$SITE/heavy-2.0.dist-info"
    restart cold
    assert_said 1 "is older than a package that has been installed or removed"
}

@test "a standby that is killed or not ready costs one line, and one that is signalled or stopped nothing" {
    install heavy
    script train.py 'import heavy, signal; signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))'
    in_background "${ONE[@]}" --report r.json python train.py
    await_standby
    assert_equal "$(<"/proc/$STANDBY/oom_score_adj")" 1000
    kill -KILL "$STANDBY"
    within 20 test ! -e "/proc/$STANDBY"
    restart cold
    assert_said 1 "attempt 1 starts cold, since the standby was killed by signal 9"
    assert_report '[.attempts[].first_failure.exit_code]' '[3,null]'
    in_background "${ONE[@]}" python train.py
    await_standby
    for signal in USR1 TERM STOP; do kill -s "$signal" "$STANDBY"; done
    restart warm
    assert_equal "$output" ""
    assert_said 0 "stopped"
    touch fail
    in_background "${ONE[@]}" -n 2 python train.py
    restart cold
    assert_said 1 "attempt 1 starts cold, since the standby was not ready"
}

@test "a standby ends with its job, whether that ends well, is cancelled or loses its watcher" {
    install heavy
    script train.py 'import heavy'
    sed -i 's/exit(3)/exit(0)/' train.py
    for end in 'touch fail' 'kill -TERM $BACKGROUND' 'kill -KILL $BACKGROUND'; do
        in_background "${ONE[@]}" python train.py
        await_standby
        eval "$end"
        finish
        within 10 count_is 0 'python.*'
        assert_said 0 standby
        rm -f fail heavy.pids
    done
}

@test "a package that starts CUDA, or a process, is left to the engine" {
    install torch 'from . import _C, ops'
    echo 'def _cuda_init(): open("cuda-started", "a").write("x")' >"$SITE/torch/_C.py"
    touch "$SITE/torch/ops.py"
    install kernels 'import torch; torch._C._cuda_init()'
    install server 'import subprocess; child = subprocess.Popen(["sleep", "600"])'
    install heavy
    script train.py 'import torch, kernels, server, heavy; server.child.terminate(); server.child.wait()'
    in_background "${ONE[@]}" python train.py
    await_standby
    assert_equal "$(<cuda-started)" x
    restart warm
    assert_equal "$(<cuda-started)" xx
    count_is 0 sleep
}

@test "a standby that has to wait for its CPU is held back" {
    install heavy 'while os.path.exists("running"): pass'
    script train.py 'import heavy; open("running", "w")
while not os.path.exists("fail"): pass'
    in_background taskset -c 0 "${ONE[@]}" python train.py
    within 200 eval 'pgrep -r T python | grep -qxFf <(marked "python.*")'
    rm running
    touch fail
    finish
    assert_status 0
}

@test "--standby says when it cannot be used" {
    launch "${ONE[@]}" sh -c 'exit $((1 - TORCHELASTIC_RESTART_COUNT))'
    assert_status 0
    assert_said 1 standby
    assert_said 1 "restarts are cold, since --standby needs a command that is Python itself"
    printf '#!%s -uE\n' "$(command -v python)" >isolated
    chmod +x isolated
    for command in "python -X utf8 -I isolated" ./isolated; do
        # shellcheck disable=SC2086 # the words of the command
        launch "${ONE[@]}" $command
        assert_said 1 "restarts are cold"
    done
    launch rankup --standby true
    assert_refused 125 "--standby only goes with --restarts"
    launch "${ONE[@]}" --no-probe true
    assert_refused 125 "--standby needs the probe"
}
