#!/usr/bin/env bats
# --store=rankup and --loopback under real PyTorch jobs, on real Slurm.
# shellcheck disable=SC2016,SC2154 # engines expand their own variables; launch sets stderr

load ../helpers

TWO_NODES=(srun --mpi=pmix -K -w "n1,n2" -N2)
ALL_REDUCE=$BATS_TEST_DIRNAME/../programs/all_reduce.py

assert_reduced() {
    assert_status 0
    assert_lines "n1 rank 0/2 local 0/1 node 0/2 master $1 sum 1" "n2 rank 1/2 local 0/1 node 1/2 master $1 sum 1"
    assert_equal "$(grep -c ^rankup: <<<"$stderr")" 1
}

# Prints the answer to a greeting and a ping, sent to HOST PORT.
PING='exec 3<>"/dev/tcp/$0/$1"; printf "\0\316\367\205\74\15pong" >&3; head -c 4 <&3; echo'

@test "the newest PyTorch reduces through rankup's store, which listens before it starts" {
    launch "${TWO_NODES[@]}" rankup --store=rankup bash -c '
        [[ $(bash -c "$0" $MASTER_ADDR $MASTER_PORT) == pong ]] && exec python "$1"' "$PING" "$ALL_REDUCE"
    assert_reduced 10.77.0.1
}

@test "the oldest PyTorch reduces through rankup's store" {
    launch "${TWO_NODES[@]}" rankup --store=rankup "$OLDEST_PYTHON" "$ALL_REDUCE"
    assert_reduced 10.77.0.1
}

@test "the store outlives rank 0" {
    launch "${TWO_NODES[@]}" -n3 rankup --store=rankup "$OLDEST_PYTHON" "$BATS_TEST_DIRNAME/outlive.py"
    assert_status 0
    assert_lines "rank 0 left behind"
}

@test "a node may come by any of its addresses, and a host outside the job by none" {
    in_background "${TWO_NODES[@]}" rankup --store=rankup --port 29600 bash -c '
        for host in 10.77.0.1 10.77.1.1; do bash -c "$0" $host $MASTER_PORT; done
        until [[ -e over ]]; do sleep 0.05; done' "$PING"
    within 60 has_lines 4
    assert_equal "$(timeout 60 bash -c "$PING" 10.77.0.1 29600)" ""
    touch over
    finish
    assert_lines pong pong pong pong
    assert_said 1 "the store refused 10.77.0.254"
}

@test "--loopback serves a program that says localhost, with either store" {
    local store
    for store in engine rankup; do
        launch "${TWO_NODES[@]}" rankup --store=$store --loopback env MASTER_ADDR=localhost python "$ALL_REDUCE"
        assert_reduced localhost
    done
}

@test "a restart gets an empty store, also through --loopback" {
    cat >count.py <<END
import os, sys
sys.path.insert(0, "$BATS_TEST_DIRNAME")
from harness import *
client = Client(socket.create_connection(("localhost", int(os.environ["MASTER_PORT"]))))
client.send(BARRIER, b"all", 2)
client.expect(bytes(1))
attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
os.write(1, f"attempt {attempt} counts {client.ask(GET, b'all')[8:].decode()}\\n".encode())
client.send(BARRIER, b"printed", 2)
client.expect(bytes(1))
sys.exit(attempt == "0")
END
    launch "${TWO_NODES[@]}" rankup --store=rankup --loopback --restarts 1 python count.py
    assert_status 0
    assert_lines "attempt "{0,0,1,1}" counts 2"
}

@test "a port that is busy on another node ends a --loopback job, which names that node" {
    local listen='import socket, time; s = socket.create_server(("127.0.0.1", 29601)); print(flush=True); time.sleep(200)'
    in_background srun --overlap -w n2 python -c "$listen"
    within 60 has_lines 1
    launch "${TWO_NODES[@]}" --overlap rankup --loopback --port 29601 echo started
    assert_refused 125 "--loopback cannot listen on port 29601"
    assert_has "$stderr" " on n2 "
}

@test "Debian's PyTorch 1.13 trains by default" {
    launch "${TWO_NODES[@]}" rankup "$DEBIAN_PYTHON" "$TRAIN" --steps 10
    assert_status 0
    assert_has "$output" "all 2 rank(s) on 2 host(s) hold the same weights"
}

@test "under --store=rankup it ends the job, and rankup says why" {
    DEADLINE=100 launch "${TWO_NODES[@]}" rankup --store=rankup "$DEBIAN_PYTHON" "$TRAIN" --steps 10
    [[ $status == 1 || $status == 143 ]] || flunk "the status is $status"
    assert_said 1 "older protocol of PyTorch before 2.2; use --store=engine"
}
