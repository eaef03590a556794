#!/usr/bin/env bats
# The cluster script. This looks at the whole machine, so no other test may run meanwhile.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

host_state() {
    cat /etc/hosts /proc/self/mounts /proc/sys/kernel/hostname
    ls /sys/class/net /run /dev/shm
    pgrep '^slurm|^munged' || :
}

state_is() {
    [[ $(host_state) == "$1" ]]
}

@test "the throw-away cluster has the shape asked for, and leaves nothing behind" {
    local before
    before=$(host_state)
    launch "$ROOT/tests/throwaway-cluster" --nodes 3 --cpus=6 --gpus 2 --networks 2 sh -c \
        'sinfo -h -o "%D %c %G"; srun -w n3 ip -o -4 address | grep -o "10[.0-9]*"; exit 7'
    assert_status 7
    assert_lines "3 6 gpu:2" 10.77.0.3 10.77.1.3
    state_is "$before"
    in_background "$ROOT/tests/throwaway-cluster" srun -N2 sh -c 'echo up; exec sleep 600'
    within 60 test -s out
    kill "$BACKGROUND"
    within 10 state_is "$before"
    launch "$ROOT/tests/throwaway-cluster" --nodes many true
    assert_status 125
    assert_has "$stderr" "--nodes takes a number"
}
