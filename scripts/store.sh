# shellcheck shell=bash
# The store's tests and benchmark, and the fuzzers. Sourced by ./dev.

SUITES+=(store fuzz)
COMMANDS+=("fuzz [SECONDS]         fuzz the store's, the keeper's and the watchers' messages, each for 60 s"
    "bench-store [OPTION]...  compare the store's CPU time with that of PyTorch's")

readonly OLDEST_TORCH=$BUILD/conda/oldest-torch DEBIAN_TORCH=$VENV/layers/debian-torch

# Debian's PyTorch brings 170 packages. Unpacking them here is quick, and leaves the system as it is.
need_debian_torch() {
    local tree=$DEBIAN_TORCH/tree debs=$DEBIAN_TORCH/debs libraries
    [[ -x $DEBIAN_TORCH/python ]] && "$DEBIAN_TORCH/python" -c 'import torch' 2>/dev/null && return
    step "unpacking python3-torch into .venv/layers/debian-torch"
    rm -rf "$DEBIAN_TORCH"
    mkdir -p "$tree" "$debs/partial"
    quietly apt-get install --yes --download-only --no-install-recommends \
        -o Debug::NoLocking=1 -o Dir::Cache::archives="$debs" python3-torch
    find "$debs" -name '*.deb' -print0 | xargs -0 -P "$(nproc)" -I{} dpkg-deb --extract {} "$tree"
    rm -rf "$debs"
    libraries=$(find "$tree" -name 'lib*.so.*' -printf '%h\n' | sort -u | paste -sd:)
    printf '#!/bin/bash\nPYTHONPATH=%q LD_LIBRARY_PATH=%q exec /usr/bin/python3 "$@"\n' \
        "$tree/usr/lib/python3/dist-packages" "$libraries" >"$DEBIAN_TORCH/python"
    chmod +x "$DEBIAN_TORCH/python"
}

# A cluster has no name server, so PyTorch's reverse look-ups fail at once and go nowhere.
in_store_cluster() {
    BATS_TEST_TIMEOUT=300 "$ROOT/tests/throwaway-cluster" --nodes 3 --networks 2 "$@"
}

suite_store() {
    local tests=$ROOT/tests/store minute
    # This one waits for a minute, so it runs beside the rest.
    in_store_cluster bats --tap --timing "$tests/minute.bats" >"$RESULTS/minute" 2>&1 </dev/null &
    minute=$!
    # conda-forge's CPU build is a fraction of PyPI's, which cannot load without its CUDA libraries.
    need_conda oldest-torch 'pytorch ==2.3.0 cpu_generic_py311*' 'numpy <2'
    need_debian_torch
    build_fuzzers
    local -x SANITIZED_SERVE=$BUILD/fuzz/serve
    record store-wire in_store_cluster python "$tests/wire.py"
    record store-network in_store_cluster --as-root python "$tests/network.py"
    record store-newest in_store_cluster python "$tests/differential.py"
    record store-oldest in_store_cluster "$OLDEST_TORCH/bin/python" "$tests/differential.py"
    record store-jobs in_store_cluster env OLDEST_PYTHON="$OLDEST_TORCH/bin/python" \
        DEBIAN_PYTHON="$DEBIAN_TORCH/python" bats --tap --timing "$tests/jobs.bats"
    wait "$minute" || echo "not ok - minute.bats ended badly" >>"$RESULTS/minute"
    record store-minute cat "$RESULTS/minute"
}

# Also builds build/fuzz/serve, so that the store's tests run under the sanitizers.
build_fuzzers() {
    local folder=$BUILD/fuzz target flags
    [[ -f $folder/built && -z $(find "$ROOT/src" "$ROOT/tests" -name '*.[ch]' -newer "$folder/built") ]] &&
        return
    step "building the fuzzers"
    rm -rf "$folder/objects"
    mkdir -p "$folder/objects"
    # shellcheck disable=SC2016 # make expands it
    read -ra flags <<<"$(make -s -C "$BUILD/main" --eval='flags: ; @echo $(AM_CPPFLAGS)' flags)"
    flags+=(-I"$BUILD/main" -std=c11 -g -O1 "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
    (cd "$ROOT/src" && printf '%s\0' {util,net,proc,proto,store,keeper,control,report,watcher,gpu}/*.c engine/{resume,checkpoint*}.c) | while IFS= read -rd '' target; do
        printf '%s\0' "$ROOT/src/$target" "-o$folder/objects/${target//\//-}.o"
    done | quietly xargs -0 -n 2 -P "$(nproc)" clang "${flags[@]}" -c
    quietly ar rcs "$folder/objects/all.a" "$folder"/objects/*.o
    for target in "$ROOT"/tests/fuzz/*.c; do
        quietly clang "${flags[@]}" "$target" "$folder/objects/all.a" -ljansson -levent_core \
            -o "$folder/$(basename "$target" .c)"
    done
    quietly clang "${flags[@]}" -fno-sanitize=fuzzer "$ROOT/tests/store/serve.c" "$folder/objects/all.a" \
        -ljansson -levent_core -o "$folder/serve"
    touch "$folder/built"
}

# run_fuzzers CORPUS LIBFUZZER-OPTION...: starts from the seeds and the kept findings. Prints TAP.
run_fuzzers() {
    local source target log status=0
    python "$ROOT/tests/fuzz/seeds.py" "$1"
    for source in "$ROOT"/tests/fuzz/*.c; do
        target=$(basename "$source" .c) log=$BUILD/fuzz/$target.log
        [[ ! -d $ROOT/tests/fuzz/findings/$target ]] || cp "$ROOT/tests/fuzz/findings/$target"/* "$1/$target"
        # A keeper reads all processes for what a dead watcher has left, and so gets to see none.
        if unshare --map-root-user --pid --fork --kill-child --mount-proc "$BUILD/fuzz/$target" \
            -artifact_prefix="$BUILD/fuzz/$target-" -timeout=60 -close_fd_mask=2 \
            "${@:2}" "$1/$target" >"$log" 2>&1; then
            echo "ok - fuzzing the $target: $(tail -n 1 "$log")"
        else
            echo "not ok - fuzzing the $target; keep the input in tests/fuzz/findings/$target"
            grep -v '^#[0-9]' "$log" | tail -n 60 | sed 's/^/# /'
            status=1
        fi
    done
    return $status
}

suite_fuzz() {
    build_fuzzers
    rm -rf "$BUILD/fuzz/quick"
    record fuzz run_fuzzers "$BUILD/fuzz/quick" -seed=1 -runs=5000
}

command_fuzz() {
    [[ ${1-60} =~ ^[1-9][0-9]{0,6}$ ]] || { echo "dev: fuzz takes a number of seconds" >&2 && return 2; }
    need_venv
    prepare all "${SANITIZER_PACKAGES[@]}"
    build_fuzzers
    run_fuzzers "$BUILD/fuzz/corpus" -max_total_time="${1-60}"
}

command_bench-store() {
    need_torch
    prepare all "${CLUSTER_PACKAGES[@]}"
    in_store_cluster python "$ROOT/contrib/bench/store.py" "$@"
}
