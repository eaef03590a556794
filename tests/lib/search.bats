#!/usr/bin/env bats
# Which libnccl and libcudart are found, and what the real libnccl does in the keeper.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load doubles

@test "a preloaded NCCL wins over the wheel's, by whatever name, and other preloads do not" {
    local list
    mkdir lib
    cp "$DOUBLES/libnccl.so.2" lib/mine.so
    cc -shared -fPIC -o lib/libnccl-net.so "$PROGRAMS/cudart_double.c"
    head -c 2000 lib/mine.so >lib/short.so
    export DOUBLE_NCCL_VERSION=20304 LD_LIBRARY_PATH=$DOUBLES:$PWD/lib
    for list in "$PWD/lib/mine.so" "libnccl-net.so:mine.so" " /absent.so lib/libnccl-net.so lib/mine.so"; do
        launch rankup -v --env "LD_PRELOAD=$list" true
        assert_said 1 "NCCL 2.3.4 from "
        assert_said 1 "lib/mine.so"
    done
    LD_PRELOAD=$PWD/lib/mine.so launch rankup true
    assert_said 1 "NCCL 2.3.4"
    launch rankup -v --explain --nccl on --env "LD_PRELOAD=libnccl-net.so lib/short.so /etc/passwd lib" python
    assert_status 0
    launch rankup -v --env LD_PRELOAD=libnccl-net.so true
    assert_said 1 "/nvidia/nccl/lib/libnccl.so.2"
}

@test "a PyTorch that bundles NCCL and the CUDA runtime gives both to the check" {
    local later=("$VIRTUAL_ENV"/lib/*/site-packages)
    use_doubles
    mkdir -p '{site}/torch/lib' driver
    cp "$DOUBLES/libnccl.so.2" '{site}/torch/lib/'
    cp "$DOUBLES"/libcudart.so.?? '{site}/torch/lib/libcudart-9335f6a2.so.12'
    cp "$DOUBLES/libcuda.so.1" driver/
    LD_LIBRARY_PATH=$PWD/driver PYTHONPATH="$PWD/{site}:${later[0]}" launch rankup -v -n 2 --check true
    assert_status 0
    assert_said 1 "from $PWD/{site}/torch/lib/libnccl.so.2"
    assert_said 1 "an all-reduce with NCCL 2.28.9"
}

@test "the real libnccl's root loads no CUDA and spares the log, wherever debugging is asked for" {
    local settings words
    mkdir lib
    cc -shared -fPIC -o lib/libcuda.so.1 "$PROGRAMS/cuda_start_double.c"
    printf '%s\n' NCCL_DEBUG=INFO NCCL_DEBUG_LEVELS=ALL NCCL_DEBUG_FILE=log >nccl.conf
    echo "the last attempt's cause" >log
    for settings in "NCCL_DEBUG=INFO NCCL_DEBUG_FILE=log" "NCCL_DEBUG_LEVELS=INFO NCCL_DEBUG_FILE=log" \
        NCCL_CONF_FILE=nccl.conf; do
        read -ra words <<<"$settings"
        launch env LD_LIBRARY_PATH=lib "${words[@]}" rankup --nccl on printenv "${words[@]%=*}"
        assert_lines "${words[@]#*=}"
        assert_equal "$(<log)" "the last attempt's cause"
        [[ ! -e cuda-was-loaded ]]
    done
}

@test "the root's failure has NCCL's own words for the cause" {
    use_doubles
    DOUBLE_FAULTS=0:ncclGetUniqueId:fail launch rankup --nccl on echo ran
    assert_refused 125 "cannot make an id: unhandled system error: the double's detail"
}
