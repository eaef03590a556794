#!/usr/bin/env bats
# rankup -n, and mpirun.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

AT_TERMINAL=(python "$PROGRAMS/at_terminal.py")

# bats test_tags=torch
@test "the example trains on two ranks, and a resumed run ends with the same weights" {
    launch rankup -n 2 python "$TRAIN" --steps 20
    assert_status 0
    local straight=${lines[-1]}
    assert_has "$straight" "all 2 rank(s) on 1 host(s) hold the same weights"
    rankup -n 2 python "$TRAIN" --steps 10 --checkpoint run/state.pt
    launch rankup -n 2 python "$TRAIN" --steps 20 --checkpoint run/state.pt
    assert_has "$output" "resumed from run/state.pt after step 10"
    assert_equal "${lines[-1]}" "$straight"
}

@test "each rank has its own identity, and all share one live NCCL id" {
    launch rankup -n 3 sh -c 'echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $(env | grep -c HOSTED)'
    assert_lines "0 0 3 3 0" "1 1 3 3 0" "2 2 3 3 0"
    launch rankup -n 3 python "$PROGRAMS/nccl_root.py"
    [[ $(uniq -c <<<"$output") =~ ^\ +3\ [0-9a-f]{256}\ 127.0.0.1\ alive$ ]]
}

@test "an MPI program gets one world of N, and MPI_Abort ends it" {
    build_mpi_sum
    launch rankup -n 3 ./mpi_sum
    assert_status 0
    assert_lines "world 3 sum 3"
    launch rankup -n 3 ./mpi_sum abort
    assert_status 7
}

@test "rankup runs under mpirun" {
    launch mpirun --oversubscribe -n 3 rankup sh -c 'echo $RANK/$WORLD_SIZE; echo $RANKUP_NCCL_ID >id.$RANK'
    assert_status 0
    assert_lines 0/3 1/3 2/3
    [[ $(cat id.* | uniq -c) =~ ^\ +3\ [0-9a-f]{256}$ ]]
    launch mpirun --oversubscribe -n 3 rankup no-such-program
    assert_refused 127 "command not found"
}

@test "the first failure ends the others, with their children, and gives the status" {
    in_background rankup -n 3 sh -c '[ $RANK = 1 ] && exec tail -f /dev/null; setsid sleep 60 & sleep 60'
    within 20 count_is 4 sleep
    within 20 count_is 1 tail
    kill -SEGV "$(marked tail)"
    finish
    assert_status 139
    assert_said 1 "the job failed: rank 1 on $HOSTNAME was killed by signal 11"
    count_is 0 'sleep|rankup.*'
    launch rankup -n 3 sh -c '[ $RANK = 2 ] && exit 9; exec sleep 600'
    assert_status 9
    assert_said 1 "the job failed: rank 2 on $HOSTNAME exited with status 9"
    launch rankup -n 3 --bind-only sh -c '[ $PMIX_RANK = 2 ] && exit 9; exec sleep 600'
    assert_status 9
    assert_said 1 "rank 2 exited with status 9"
}

@test "the status of a refused start survives the ranks' sudden end, every time" {
    for _ in {1..40}; do
        launch rankup --nccl off -n 3 no-such-program
        assert_refused 127 "command not found"
    done
}

@test "a rank that ends early with 0 is no failure" {
    launch rankup -n 2 sh -c 'if [ $RANK = 0 ]; then echo $$ >pid; exit; fi
        until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done; echo last'
    assert_status 0
    assert_lines last
}

@test "a rank that ignores TERM is killed after the grace" {
    launch rankup -n 2 --grace 0.2 sh -c 'trap "" TERM
        if [ $RANK = 0 ]; then touch ready; exec sleep 600; fi
        until [ -e ready ]; do sleep 0.05; done; exit 3'
    assert_status 3
    assert_said 1 "rank 0 on $HOSTNAME: the engine did not end when asked, and was killed (--grace 0.2s)"
}

@test "Ctrl-C on a terminal reaches each rank once, and ends all" {
    cat >engine.py <<'END'
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
os.write(1, b"ready\n")
os.write(1, b"from %d\n" % signal.sigwaitinfo([signal.SIGINT]).si_pid)
os.write(1, b"again\n" if signal.sigtimedwait([signal.SIGINT], 0.5) else b"once\n")
END
    launch python -c '
import os, pty, signal
pid, terminal = pty.fork()
if pid == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp("rankup", "rankup -n 2 python engine.py".split())
seen = b""
while seen.count(b"ready") < 2:
    seen += os.read(terminal, 4096)
os.write(terminal, b"\x03")
while seen.count(b"once") + seen.count(b"again") < 2:
    seen += os.read(terminal, 4096)
print(seen.count(b"from 0"), seen.count(b"once"), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))'
    assert_lines "2 2 -2"
    count_is 0 'python|rankup.*'
}

@test "TERM and INT are passed on, and after KILL no rank is left" {
    in_background rankup -n 2 sh -c 'trap "echo saved; exit" TERM; sleep 60 & wait'
    within 20 count_is 2 sleep
    kill "$BACKGROUND"
    finish
    assert_status 143
    assert_lines saved saved
    in_background env --default-signal=INT rankup -n 2 --grace 5m bash -c 'sleep 600; echo went on'
    within 20 count_is 2 sleep
    kill -INT "$BACKGROUND"
    finish
    assert_status 130
    TMPDIR=$PWD in_background rankup -n 2 sleep 60
    within 20 count_is 2 sleep
    kill -KILL "$BACKGROUND"
    within 2 count_is 0 'sleep|rankup.*'
}

@test "a signal at any moment of start-up ends the job" {
    local options
    for options in --no-watch --watch -n2 "-n2 --bind-only"; do
        # shellcheck disable=SC2086 # several options
        launch python "$PROGRAMS/sweep_signals.py" 1 $options
        assert_lines "36 starts ended"
    done
}

@test "at a terminal a debugger works on any rank that is shown" {
    local options engine='import os
if os.environ["RANK"] == "1": breakpoint()'
    for options in -q --tag --log-dir=logs --hang-timeout=5m --show-ranks=1; do
        launch "${AT_TERMINAL[@]}" '(Pdb) ' 'p 6 * 7000' '(Pdb) ' c -- \
            rankup -n 2 --nccl off "$options" python -c "$engine"
        assert_status 0
        assert_has "$output" 42000
    done
    # Nobody would know why it waits.
    launch "${AT_TERMINAL[@]}" -- rankup -n 2 --nccl off --show-ranks 0 python -c "$engine"
    assert_status 1
    assert_has "$output" BdbQuit
}

@test "only rank 0 reads a piped stdin, and no file is left behind" {
    mkdir tmp
    TMPDIR=$PWD/tmp launch rankup -n 2 sh -c 'echo "$RANK:$(cat)"' <<<typed
    assert_lines 0:typed 1:
    assert_equal "$(ls -A tmp)" ""
}

@test "a launcher or another -n in each rank is refused, with the line that works" {
    launch rankup -n 2 torchrun --standalone --nproc-per-node 2 train.py --name 'a b'
    assert_refused 125 "torchrun starts workers of its own"
    assert_said 1 "    rankup -n 2 python train.py --name 'a b'"
    launch rankup -n 2 sh -c 'exec rankup -n 2 echo ran'
    assert_status 125
    assert_equal "$(grep -c '^rankup: [^|]*-n would start a separate job in each task' <<<"$stderr")" 1
}

@test "-n runs amid the leftover variables of any task, and its MPI sees none of them" {
    local variables
    build_mpi_sum
    for variables in "PMI_SIZE=8 PMI_RANK=3 PMI_FD=9" \
        "PMIX_NAMESPACE=old PMIX_RANK=2 OMPI_COMM_WORLD_SIZE=4" \
        "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=4 PMIX_NAMESPACE=slurm.pmix.7.0 PMIX_RANK=1"; do
        # shellcheck disable=SC2086 # several variables
        launch env $variables rankup -n 2 --nccl off sh -c 'env | grep ^PMI_; exec ./mpi_sum'
        assert_lines "world 2 sum 1"
        assert_said 1 "note: -n ignores the variables of task"
    done
    PMI_SIZE=8 PMI_RANK=3 launch rankup echo ran
    assert_refused 125 "started 8 tasks without PMIx"
}

@test "-n works in a shell that mpirun or rankup has started, and no mistake ends that shell" {
    local line='rankup -n 2 --bnd true; rankup -n 3 --nccl off ./mpi_sum; echo alive-$((6 * 7)); exit'
    build_mpi_sum
    launch mpirun --oversubscribe -n 2 sh <<<"$line"
    assert_status 0
    assert_lines "world 3 sum 3" alive-42
    assert_said 1 "unknown option '--bnd'"
    PS1='ready> ' launch "${AT_TERMINAL[@]}" 'ready> ' "$line" -- rankup -n 2 --nccl off bash --norc
    assert_status 0
    assert_has "$output" $'world 3 sum 3\nalive-42'
}

@test "a watcher that is process 1 ends, and passes a signal on once" {
    local as_first=(unshare -Ucpf --mount-proc rankup -q --nccl off --watch --grace 5m)
    DEADLINE=60 launch "${as_first[@]}" sh -c 'exit 3'
    assert_status 3
    in_background "${as_first[@]}" python "$PROGRAMS/count_signals.py" TERM
    within 30 test -e ready.0
    kill "$(pgrep -P "$BACKGROUND")"
    finish_counting 0
}

@test "a stale PMIx server is named, with both versions" {
    PMIX_NAMESPACE=old PMIX_RANK=0 PMIX_VERSION=3.9.9 PMIX_SERVER_URI2='old.0;tcp4://127.0.0.1:1' \
        launch rankup echo ran
    assert_refused 125 "server: PMIx 3.9.9): the server at old.0;tcp4://127.0.0.1:1 is unreachable"
    assert_has "$stderr" "client: OpenPMIx $(pkg-config --modversion pmix)"
}

@test "a PMIx server that never answers costs only the deadline" {
    in_background python -uc '
import socket, time
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
time.sleep(60)'
    within 20 test -s out
    PMIX_NAMESPACE=mute PMIX_RANK=0 PMIX_SERVER_URI2="mute.0;tcp4://127.0.0.1:$(<out)" \
        launch rankup --start-timeout 1 echo ran
    assert_refused 124 "waiting for the PMIx server to answer"
    within 2 count_is 0 rankup-keeper
}
