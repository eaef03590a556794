#!/usr/bin/env bats
# A file system that hangs holds up nothing but what needs it.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

setup_file() {
    gcc -D_GNU_SOURCE -shared -fPIC -o "$BATS_FILE_TMPDIR/stuck_mount.so" "$PROGRAMS/stuck_mount.c"
}

TWO=(env LD_PRELOAD="$BATS_FILE_TMPDIR/stuck_mount.so" rankup -n 2 --nccl off)

@test "the head still takes a signal while it looks for a checkpoint" {
    mkdir mnt
    in_background "${TWO[@]}" --restarts 1 --resume 'mnt/step-*' sh -c 'touch mnt/step-1 hung; exit 3'
    within 30 test -e stuck
    kill "$BACKGROUND"
    finish
    assert_status 143
    assert_said 1 "the job was ended by SIGTERM"
}

@test "watchers that all wait for their logs end the job at --start-timeout" {
    launch "${TWO[@]}" --restarts 1 --start-timeout 4 --log-dir mnt/logs sh -c 'touch hung; exit 3'
    assert_status 124
    assert_said 1 "cannot start: gave up after 4s (--start-timeout) waiting for the file system"
}

@test "restarts do not wait for the report, and the newest one wins" {
    in_background "${TWO[@]}" --restarts 20 --report mnt/r.json sh -c '
        [ %{attempt} = 20 ] && exec touch last; touch hung; exit 3'
    # A head that waited 2 s for each report would take twice as long.
    within 20 test -e last
    within 20 test -e stuck
    rm hung
    finish
    assert_status 0
    assert_equal "$(jq -c '[.status, .final, (.attempts | length)]' mnt/r.json)" '["ok",true,21]'
}
