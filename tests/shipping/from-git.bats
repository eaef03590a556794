#!/usr/bin/env bats
# pip builds the whole of rankup from a git URL.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # tasks expand their own variables; launch sets stderr

load ../helpers
load shipping

URL=git+file://$BATS_FILE_TMPDIR/source

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    git init --quiet source
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
        tar -C "$ROOT" --null --files-from=- -c | tar -C source -x
    git -C source add .
    git -C source -c user.name=test -c user.email=test@localhost commit --quiet -m test
    unset RANKUP_CONFIGURE_FLAGS NCCL_HOME CUDA_HOME CUDA_PATH
    export PIP_NO_CACHE_DIR=1
}

@test "pip builds from a git URL, with NCCL although the machine has no CUDA toolkit" {
    python -m venv --without-pip env
    DEADLINE=290 launch unshare --map-root-user --mount sh -c '
        [ ! -d /usr/local/cuda ] || mount -t tmpfs tmpfs /usr/local/cuda
        exec "$@"' sh pip --python env/bin/python install "$URL"
    assert_status 0
    assert_has_programs env
    cp "$TRAIN" .
    launch "$ROOT/tests/throwaway-cluster" env PATH="$PWD/env/bin:/usr/bin" PYTHONPATH="$TORCH" \
        srun --mpi=pmix -K -N2 rankup --nccl on python train.py --steps 5
    assert_trained 2 2
}

@test "pip says which libraries are missing" {
    mkdir modules
    cp "$(pkg-config --variable=pcfiledir jansson)"/{jansson,libevent_core}.pc modules
    python -m venv --without-pip env
    launch env PKG_CONFIG_LIBDIR="$PWD/modules" pip --python env/bin/python install "$URL"
    assert_status 1
    assert_has "$stderr" "cannot be built without pmix, hwloc. On Debian, install libpmix-dev libhwloc-dev."
}

@test "pip does not build without NCCL's header unless told to" {
    python -m venv --without-pip env
    launch env RANKUP_CONFIGURE_FLAGS="--without-cuda --with-nccl=/nowhere" \
        pip --python env/bin/python install "$URL"
    assert_status 1
    assert_has "$stderr" "nccl.h is missing"
}
