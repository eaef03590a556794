#!/usr/bin/env bats
# The bundle, which has PMIx 6, after it has been moved.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # tasks expand their own variables; launch sets stderr

load ../helpers
load shipping

BUNDLE="$OLD_ROOT/opt/my bundle"

setup_file() {
    make_old_root
    cp -a "$ROOT/build/bundle" "$BUNDLE"
}

@test "the bundle needs no glibc newer than 2.28, and nothing else from outside" {
    local file
    assert_equal "$(find "$BUNDLE"/{bin,lib,libexec} -type f ! -name '*.pc' -exec objdump -T {} + |
        grep -oE 'GLIBC_2\.[0-9]+' | awk -F. '$2 > 28')" ""
    for file in "$BUNDLE"/bin/* "$BUNDLE/lib/librankup.so"; do
        LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu launch ldd "$file"
        assert_has "$output" "$BUNDLE/"
        assert_equal "$(grep -vE "=> $BUNDLE/|linux|lib(c|m|dl|pthread|rt|util)\.so" <<<"$output")" ""
        assert_equal "$(grep -E 'pmix|hwloc|jansson|libevent' <<<"$output" | grep -vF "$BUNDLE/")" ""
    done
    assert_has "$(<"$BUNDLE/share/licenses/rankup/CONTENTS")" "libpmix 6."
    assert_has_programs "$BUNDLE"
}

@test "a two-node job runs in a container that has only glibc 2.28" {
    launch srun --mpi=pmix -K -N2 -n4 "${IN_OLD_ROOT[@]}" "/opt/my bundle/bin/rankup" /bin/sh -c \
        'echo $RANK $MASTER_ADDR ${PMIX_PREFIX-none} /lib64/libc-*'
    assert_lines {0..3}" 10.77.0.1 none /lib64/libc-2.28.so"
    assert_equal "$(grep -v '^rankup: n1 rank 0: \(starting\|warning\)' <<<"$stderr")" ""
    launch "${IN_OLD_ROOT[@]}" "/opt/my bundle/bin/rankup" -n 2 /bin/sh -c 'echo $RANK ${PMIX_PREFIX-none}'
    assert_lines {0,1}" none"
    assert_equal "$(grep -v '^rankup: ' <<<"$stderr")" ""
}

@test "libpmix takes its components from the bundle, whatever the user's PMIX_PREFIX" {
    launch srun --mpi=pmix env PMIX_PREFIX=/elsewhere LD_DEBUG=files LD_DEBUG_OUTPUT=loaded \
        "$BUNDLE/bin/rankup" printenv PMIX_PREFIX
    assert_lines /elsewhere
    grep -qF "calling init: $BUNDLE/libexec/rankup/lib/pmix/pmix_mca_pcompress_zlib.so" loaded.*
}

@test "the system's Open MPI runs after the bundle's rankup, and a lost rank is named" {
    build_mpi_sum
    launch srun --mpi=pmix -K -N2 -n4 "$BUNDLE/bin/rankup" ./mpi_sum
    assert_lines "world 4 sum 6"
    launch srun --mpi=pmix -N2 --ntasks-per-node=2 \
        sh -c '[ $SLURM_PROCID = 3 ] || exec "$0" echo ran' "$BUNDLE/bin/rankup"
    assert_refused 124 "rank 3 "
}

# bats test_tags=prterun
@test "the bundle's rankup and this build's run under prterun" {
    local openmpi=$ROOT/build/conda/openmpi rankup
    OMPI_CC=gcc "$openmpi/bin/mpicc" -o mpi_sum "$PROGRAMS/mpi_sum.c"
    local prterun=("$openmpi/bin/prterun" --allow-run-as-root --map-by :oversubscribe -n 3)
    for rankup in "$BUNDLE/bin/rankup" "$RANKUP_BUILD/rankup"; do
        launch "${prterun[@]}" "$rankup" sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK'
        assert_lines "0/3 0" "1/3 1" "2/3 2"
        launch "${prterun[@]}" --personality ompi "$rankup" ./mpi_sum
        assert_lines "world 3 sum 3"
    done
}
