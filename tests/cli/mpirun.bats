#!/usr/bin/env bats
# MPI programs under Open MPI's mpirun, whose PMIx server may take a rank that has left for dead.
# shellcheck disable=SC2154 # helpers.bash sets stderr

load ../helpers

# preempted_mpirun MILLISECONDS RANKS COMMAND...
preempted_mpirun() {
    cc -D_GNU_SOURCE -shared -fPIC -o preempt.so "$PROGRAMS/preempt_mpirun.c" -levent_core
    DEADLINE=30 launch env LD_PRELOAD="$PWD/preempt.so" PREEMPT_MS="$1" \
        mpirun --oversubscribe -n "$2" env -u LD_PRELOAD "${@:3}"
    assert_has "$stderr" "mpirun is preempted"
}

@test "without rankup, a client that leaves while mpirun is preempted cannot fence again" {
    # shellcheck disable=SC2046 # these are several words
    cc -D_GNU_SOURCE -o pmix_twice "$PROGRAMS/pmix_twice.c" $(pkg-config --cflags --libs pmix)
    preempted_mpirun 1000 1 PMIX_MCA_gds=hash ./pmix_twice
    assert_lines "fence 1: SUCCESS" "fence 2: TIMEOUT"
}

@test "MPI_Init ends after rankup, though mpirun is preempted as each rank leaves PMIx" {
    build_mpi_sum
    preempted_mpirun 50 3 rankup ./mpi_sum
    assert_status 0
    assert_lines "world 3 sum 3"
}
