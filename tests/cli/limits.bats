#!/usr/bin/env bats
# Open files, nodes and host names, at the edges that the manual states.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

@test "more ranks than the soft limit on open files run, and each gets that limit back" {
    local options
    for options in -n24 "-n24 --bind-only" --no-watch; do
        # shellcheck disable=SC2086 # several options
        launch prlimit --nofile=20:1000 rankup -q --nccl off $options sh -c 'echo $(ulimit -Sn) $(ulimit -Hn)'
        assert_status 0
        assert_equal "$(uniq <<<"$output")" "20 1000"
    done
}

@test "a hard limit that is too low is named, and the number that rankup asks for is enough" {
    local options command needed
    for options in "-n24 --bind-only" -n2 "-n2 --store rankup"; do
        read -ra command <<<"rankup -q --nccl off $options true"
        launch prlimit --nofile=50 "${command[@]}"
        needed=$(sed -n 's/.*this job needs \([0-9]*\) open files and may have 50; raise ulimit -Hn/\1/p' <<<"$stderr")
        launch prlimit --nofile=$((needed - 1)) "${command[@]}"
        assert_status 125
        assert_said 1 "needs $needed open files"
        launch prlimit --nofile="$needed" "${command[@]}"
        assert_status 0
        assert_said 0 unbound
    done
}

@test "a job may have half as many nodes as open files, less 144" {
    launch prlimit --nofile=416 "$RANKUP_BUILD/contrib/bench/many_nodes" 64
    assert_status 0
    launch prlimit --nofile=416 "$RANKUP_BUILD/contrib/bench/many_nodes" 65
    assert_has "$stderr" "this job needs 418 open files and may have 416; raise ulimit -Hn"
}

@test "a client of the key-value store beyond the limit on open files is told why, and the job lives" {
    launch prlimit --nofile=290 rankup --watch --nccl off python "$PROGRAMS/kvs_clients.py" crowd
    assert_status 0
    assert_equal "${lines[0]}" \
        "it is out of file descriptors; raise the hard limit on open files (ulimit -Hn) above 290 on rank 0's node"
    ((lines[1] > 200)) || flunk "only ${lines[1]} clients were served"
}

@test "a client of the key-value store that reads late holds up no other, and loses nothing" {
    launch rankup --nccl off python "$PROGRAMS/kvs_clients.py" slow
    assert_status 0
    assert_lines "80 answers"
}

@test "4096 inherited files reach the engine as they were, and one more is refused" {
    local count
    cat >open.py <<'END'
import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4400, 4400))
for fd in range(3, int(sys.argv[1])):
    os.dup2(0, fd)
os.execvp(sys.argv[2], sys.argv[2:])
END
    for count in 1000 1020 4096; do
        launch python open.py "$count" rankup -q --nccl off -n 2 \
            sh -c 'find /proc/$$/fd -lname /dev/zero >found.$RANK' </dev/zero
        assert_status 0
        assert_equal "$(wc -l <found.0) $(wc -l <found.1)" "$((count - 2)) $((count - 3))"
    done
    launch python open.py 4097 rankup -n 2 echo ran
    assert_status 125
    assert_said 1 "started with 4097 open files, and the limit is 4096"
}

@test "any host name that the kernel takes works with -n, and is shown whole" {
    local name
    build_mpi_sum
    for name in "$(printf 'h%.0s' {1..64})" "n$(printf '9%.0s' {1..63})" 'a,b[1-2] c' 007; do
        launch unshare -Uru python -c 'import os, socket, sys
socket.sethostname(sys.argv[1])
os.execvp(sys.argv[2], sys.argv[2:])' "$name" rankup -n 2 --nccl off --tag --report r.json ./mpi_sum
        assert_status 0
        assert_lines "[$name:0/2] world 2 sum 1"
        assert_report '[.ranks[].host] | unique' "[\"$name\"]"
    done
}
