# Shared by the tests of librankup and rankup-check. double.h describes the doubles.
# shellcheck disable=SC2034,SC2154 # the tests use these variables; launch sets output

DOUBLES=$RANKUP_BUILD/tests/doubles
ENGINE=$DOUBLES/engine
HOST=$(hostname)

setup_file() {
    make -s -C "$RANKUP_BUILD" doubles >/dev/null
}

# Gives every node the eight GPUs of the a100 fixture, and puts the doubles in NVIDIA's place.
use_doubles() {
    fixture a100
    mkdir meeting
    unset CUDA_VISIBLE_DEVICES VIRTUAL_ENV CONDA_PREFIX
    export DOUBLE_FOLDER=$PWD/meeting LD_LIBRARY_PATH=$DOUBLES:$RANKUP_BUILD
    DOUBLE_GPUS=$(printf '0000:%s:00.0 ' 10 18 20 28 30 38 40 48)
    export DOUBLE_GPUS RANKUP_OPTIONS="--topology $PWD/a100.xml --bind none --membind none"
}

# NVIDIA's own libnccl and libcudart, as PyTorch brings them.
use_real_libraries() {
    local folders=("$VIRTUAL_ENV"/lib/*/site-packages/nvidia/*/lib)
    LD_LIBRARY_PATH=$RANKUP_BUILD$(printf ':%s' "${folders[@]}")
    export LD_LIBRARY_PATH
}

# assert_calls RANK LINE...: the rank's calls were these, but for repeats in a row.
assert_calls() {
    assert_equal "$(uniq "$DOUBLE_FOLDER/calls.$1")" "$(printf '%s\n' "${@:2}")"
}

# assert_all COUNT LINE: stdout is that line, COUNT times.
assert_all() {
    assert_equal "$(uniq -c <<<"$output" | sed 's/^ *//')" "$1 $2"
}
