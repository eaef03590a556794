#!/usr/bin/env bats
# The verdict on a framework's own words of a lost peer.
# shellcheck disable=SC2154 # launch sets stderr

load frameworks

@test "JAX: a rank that the coordination service aborts is a victim of the one that stopped" {
    use_layer jax
    ulimit -c 0
    launch rankup -n 2 --report r.json python "$HERE/jax_stalls.py"
    assert_has "$stderr" "JAX distributed service detected fatal errors"
    assert_report '[.first_failure.rank, .ranks[].status]' '[1,"victim","failed"]'
}
