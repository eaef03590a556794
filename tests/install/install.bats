#!/usr/bin/env bats
# The release tarball, and the installed program with its rankup.conf.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load ../shipping/shipping

# This build is the one without NVIDIA's headers, and distcheck's the one with them.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    make -s -C "$RANKUP_BUILD" distdir distdir="$PWD/source" >log 2>&1
    # As a checkout has it.
    (cd source && rm -r configure Makefile.in aclocal.m4 build-aux && autoreconf -i) >>log 2>&1
    mkdir build prefix prefix/etc
    (cd build && ../source/configure --prefix="$BATS_FILE_TMPDIR/prefix" --without-cuda --without-nccl \
        --enable-werror CFLAGS=-O0 >../summary && make -j"$(nproc)" install) >>log 2>&1
    rm -r build
}

INSTALLED=$BATS_FILE_TMPDIR/prefix/bin/rankup
CONF=$BATS_FILE_TMPDIR/prefix/etc/rankup.conf

@test "the tarball installs every program, and rankup runs from anywhere" {
    assert_has_programs "$BATS_FILE_TMPDIR/prefix"
    cd /
    launch env -i "$INSTALLED" -n 2 printenv RANK
    assert_lines 0 1
}

@test "rankup.conf comes first, however it was saved" {
    printf '\xef\xbb\xbf# site\r\n\r\n--env A=conf\r\n--env=B=conf\r\n  --env C=conf # why\r\n--bind near\r\n' >"$CONF"
    RANKUP_OPTIONS='--env B=variable --env C=variable' launch "$INSTALLED" --env C=line sh -c 'echo $A $B $C'
    assert_lines "conf variable line"
    printf -- '--bind=near\n--bnd near\n' >"$CONF"
    launch "$INSTALLED" echo ran
    assert_refused 125 "$CONF, line 2: unknown option '--bnd'"
    launch "$INSTALLED" --help
    assert_status 0
    rm "$CONF"
}

@test "without NVIDIA's headers the build succeeds, and says what is left out" {
    assert_has "$(tail -n 12 "$BATS_FILE_TMPDIR/summary")" "no: jobs get no RANKUP_NCCL_ID"
    launch "$INSTALLED" -n 2 echo ran
    assert_lines ran ran
    assert_said 0 warning
    launch "$INSTALLED" --nccl on echo ran
    assert_refused 125 "built without NCCL"
    run "$BATS_FILE_TMPDIR/source/configure" --with-nccl=/nowhere
    assert_has "$output" "nccl.h is missing"
}

# The optimizer's warnings are errors in CI's main build already.
@test "make distcheck passes" {
    DEADLINE=290 launch make -C "$RANKUP_BUILD" -j"$(nproc)" distcheck \
        DISTCHECK_CONFIGURE_FLAGS="--enable-werror $RANKUP_CONFIGURE_FLAGS CFLAGS=-O0"
    assert_status 0
    assert_has "$output" "NCCL headers:    yes"
}
