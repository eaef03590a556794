#!/usr/bin/env bats
# --check where the throw-away cluster's own network is broken. It runs as root there.
# shellcheck disable=SC2154 # run sets stderr

load ../helpers

@test "two nodes that reach the keeper and not each other are named" {
    # Slurm itself uses eth0.
    ip -n n2 route add unreachable 10.77.1.3/32
    launch srun --mpi=pmix -K -N3 rankup --interface eth1 --start-timeout 4 --check echo ran
    assert_equal "$output" ""
    assert_said 1 "rank 1 on n2: cannot reach n3 at 10.77.1.3 (No route to host)"
    assert_said 1 "rank 2 on n3: cannot reach n2 at 10.77.1.2 (no answer)"
}
