# shellcheck shell=bash
# The tests of librankup, rankup-check and the Python package. Sourced by ./dev.

SUITES+=(engine)
COMMANDS+=("pack-gpu               build build/gpu, which test-gpu needs, to carry to a GPU"
    "test-gpu [TEST]...     run the tests that need a GPU; it installs and builds nothing"
    "rehearse-gpu [TEST]... run the same without a GPU, on gloo and on test doubles")

# The first folder in which the toolkit or NVIDIA's wheels have that library.
find_nvidia_library() {
    local path
    for path in "${CUDA_HOME:-/usr/local/cuda}/lib64/$1" "$VENV"/lib/*/site-packages/nvidia/*/lib/"$1" \
        "$(gcc -print-file-name="$1")"; do
        [[ ! -f $path ]] || { echo "$path" && return; }
    done
    echo "dev: there is no $1; install the CUDA toolkit" >&2
    return 1
}

# build/gpu holds the programs, and every library that they need but glibc's and NVIDIA's.
pack_for_gpu() {
    local pack=$BUILD/gpu main=$BUILD/main archive components
    archive=$(find_nvidia_library libcudart_static.a)
    quietly make -s -C "$main" -j"$(nproc)" doubles tests/doubles/engine-static CUDART_STATIC="$archive"
    rm -rf "$pack"
    mkdir -p "$pack"/{bin,lib/pmix}
    cp "$main"/rankup{,-check} "$main"/tests/doubles/{engine,engine-static,all_reduce} "$pack/bin"
    cp -L "$main/librankup.so.0" "$pack/lib"
    components=$(pkg-config --variable=libdir pmix)/pmix
    [[ ! -d $components ]] || find "$components" -name '*.so' -exec cp -L {} "$pack/lib/pmix" \;
    find "$pack/bin/rankup" "$pack/lib/pmix" -type f -exec ldd {} + |
        awk '$2 == "=>" && $3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|util|resolv)\.so/ &&
            !seen[$1]++ { print $3 }' | xargs cp -L -t "$pack/lib"
}

command_pack-gpu() {
    prepare all
    pack_for_gpu
    du -sh "$BUILD/gpu"
}

# run_gpu_tests OUTPUT ARGUMENT...
run_gpu_tests() {
    python3 "$ROOT/tests/gpu/run.py" --pack "$BUILD/gpu" --output "$BUILD/$1" "${@:2}"
}

command_test-gpu() {
    [[ ! -x $VENV/bin/python ]] || PATH=$VENV/bin:$PATH
    run_gpu_tests gpu-results "$@"
}

command_rehearse-gpu() {
    need_torch
    prepare test-programs
    pack_for_gpu
    run_gpu_tests gpu-rehearsal --rehearse "$BUILD/main" "$@"
}

suite_engine() {
    local tests=$ROOT/tests/lib
    need_python_layer engine pytest
    pack_for_gpu
    record library run_bats "$tests"/{library,check,search,shipped}.bats
    # Only a whole ./dev test has made that build.
    if [[ -f $BUILD/sanitized/configured ]]; then
        quietly make -s -C "$BUILD/sanitized" -j"$(nproc)" test-programs doubles
        record library-sanitized run_sanitized run_bats --filter-tags '!heavy' "$tests"/{library,check}.bats
    fi
    record check-cluster run_in_cluster "$tests/cluster.bats"
    record check-network "$ROOT/tests/throwaway-cluster" --nodes 3 --networks 2 --as-root \
        env BATS_TEST_TIMEOUT=300 bats --tap --timing "$tests/network.bats"
    record python "$VENV/layers/engine/bin/python" -m pytest -q -p no:cacheprovider \
        "$ROOT/contrib/python/tests"
    record gpu-rehearsal run_gpu_tests gpu-rehearsal --rehearse "$BUILD/main"
    record gpu run_gpu_tests gpu-results --or-skip
}
