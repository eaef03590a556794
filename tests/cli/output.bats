#!/usr/bin/env bats
# A watched job's output: --tag, --log-dir and --show-ranks.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TWO=(rankup -q -n 2 --nccl off)

@test "output is untouched by default, in its order too" {
    head -c 300000 /dev/urandom >bytes
    rankup -q --watch sh -c 'cat bytes; cat bytes >&2' >out 2>err
    cmp bytes out
    cmp bytes err
    rankup -q --watch bash -c 'for i in {1..200}; do echo $i >&$((1 + i % 2)); done' >both 2>&1
    assert_equal "$(<both)" "$(seq 200)"
}

@test "a terminal stays a terminal, with its size, and a debugger works" {
    cat >engine.py <<'END'
import os
answer = 6 * 7
print("terminal", os.isatty(0), os.isatty(1), os.isatty(2), os.get_terminal_size(2).columns)
breakpoint()
pass
END
    launch python -c '
import fcntl, os, pty, struct, termios
pid, terminal = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 111, 0, 0))
    os.execvp("rankup", "rankup -n 1 --tag python engine.py".split())
seen = b""
def expect(text):
    global seen
    while text not in seen:
        seen += os.read(terminal, 4096)
expect(b"(Pdb) ")
os.write(terminal, b"p answer\nc\n")
expect(b"42")
print(os.waitpid(pid, 0)[1], b":0/1] terminal True True True 111\r\n" in seen)'
    assert_lines "0 True"
}

@test "--tag keeps lines whole, through a pipe too" {
    "${TWO[@]}" --tag sh -c 'yes "$RANK $(printf %0500d 0)" | head -n 20000' | cat >out
    assert_equal "$(sort out | uniq -c | cut -c 1-$((${#HOSTNAME} + 20)) | tr -s ' ')" \
        "$(printf " 20000 [$HOSTNAME:%d/2] %d 000\n" 0 0 1 1)"
    assert_equal "$(awk '{ print length }' out | sort -u)" $((${#HOSTNAME} + 509))
}

@test "--tag shows a progress bar before its line ends" {
    in_background rankup -q --tag sh -c 'printf "\r1%%\r2%%"; until [ -e go ]; do sleep 0.05; done'
    within 20 grep -q 2% out
    touch go
    finish
    assert_equal "$output" $'\r'"[$HOSTNAME:0/1] 1%"$'\r'"[$HOSTNAME:0/1] 2%"
}

@test "a 1 GB line costs bounded memory" {
    rankup -q --tag sh -c 'head -c 1G /dev/zero >&2; grep VmHWM /proc/$PPID/status' 2>/dev/null >out
    (($(awk '{ print $3 }' out) < 200000))
}

@test "--log-dir keeps every byte of each rank and attempt, and of earlier runs" {
    head -c 200000 /dev/urandom >bytes
    for _ in 1 2; do
        launch "${TWO[@]}" --log-dir 'logs/%{nodes}' --tag --show-ranks 7 --restarts 1 sh -c '
            cat bytes; echo $RANK.%{attempt} >&2; touch $TORCHELASTIC_RUN_ID.%{attempt}.$RANK
            until [ -e $TORCHELASTIC_RUN_ID.%{attempt}.0 ]; do sleep 0.05; done; [ $RANK.%{attempt} != 1.0 ] || exit
            until [ -e $TORCHELASTIC_RUN_ID.%{attempt}.1 ]; do sleep 0.05; done'
        assert_status 0
    done
    assert_equal "$(cat logs/1/*/attempt_?/?/stderr.log | xargs)" "0.0 1.0 0.1 1.1 0.0 1.0 0.1 1.1"
    assert_equal "$(md5sum bytes logs/1/*/*/*/stdout.log | cut -c 1-32 | uniq -c | awk '{ print $1 }')" 9
}

@test "--show-ranks hides the others, but not their failure" {
    launch "${TWO[@]}" --show-ranks 0 sh -c 'echo out $RANK; echo err $RANK >&2
        [ $RANK = 0 ] && touch said && exit; until [ -e said ]; do sleep 0.05; done; exit 3'
    assert_status 3
    assert_lines "out 0"
    assert_equal "$(grep -v ^rankup: <<<"$stderr")" "err 0"
    assert_said 1 "  | err 1"
}

@test "a log that cannot be made or written is reported once, and the job goes on" {
    launch "${TWO[@]}" --log-dir /proc/absent echo ran
    assert_status 0
    assert_lines ran ran
    assert_said 1 "cannot make a log in --log-dir"
    launch bash -c 'set -o pipefail; (ulimit -f 5000; exec "$@") | wc -c' bash \
        "${TWO[@]}" --log-dir logs head -c 8000000 /dev/zero
    assert_status 0
    assert_lines 16000000
    assert_said 1 "cannot write a log in --log-dir: File too large"
}

@test "a closed or full stdout is reported, and the logs stay whole" {
    local redirect
    for redirect in '>&-' '>/dev/full' '| true'; do
        rm -rf logs
        launch bash -c "set -o pipefail; \"\$@\" $redirect" bash "${TWO[@]}" --log-dir logs seq 200000
        assert_status 0
        assert_said 1 "that output is lost"
        assert_equal "$(cat logs/*/*/*/stdout.log | wc -l)" 400000
    done
    launch env --default-signal=PIPE bash -c 'rankup -q --watch yes 2>&1 | head -n 1; exit "${PIPESTATUS[0]}"'
    assert_status 141
}

@test "a reader that has stalled does not keep a failed job running" {
    mkfifo stalled
    exec 5<>stalled
    in_background sh -c 'exec "$@" >stalled' sh "${TWO[@]}" --tag --report r.json sh -c '
        [ $RANK = 0 ] && exec yes; until [ -e go ]; do sleep 0.05; done; exit 3' 5>&-
    within 20 count_is 1 yes
    touch go
    within 30 grep -q "the job failed: rank 1" err
    count_is 0 yes
    exec 5>&-
    finish
    assert_status 3
}

@test "a stalled stderr does not hold up the keeper, and a stalled stdout loses nothing from the log" {
    mkfifo stalled
    exec 5<>stalled
    in_background sh -c 'exec "$@" 2>stalled >/dev/full' sh "${TWO[@]}" --log-dir logs --report r.json sh -c '
        [ $RANK = 0 ] && exec yes >&2; until [ -e go ]; do sleep 0.05; done; echo warns; sleep 0.5; exit 3' 5>&-
    within 20 count_is 1 yes
    touch go
    within 30 grep -q '"final": true' r.json
    count_is 0 yes
    exec 5>&-
    finish
    assert_status 3
    rm -r logs
    exec 5<>stalled
    head -c 65536 /dev/zero >stalled
    in_background sh -c 'exec "$@" >stalled' sh rankup --log-dir logs sh -c '
        trap "echo saved; exit" TERM; echo first; sleep 600 & wait' 5>&-
    within 20 eval 'grep -qs first logs/*/*/*/stdout.log && count_is 1 sleep'
    kill "$BACKGROUND"
    finish
    assert_equal "$(cat logs/*/*/*/stdout.log)" $'first\nsaved'
    assert_said 1 "nothing reads stdout"
}
