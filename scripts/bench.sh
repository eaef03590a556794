# shellcheck shell=bash
# The benchmarks; docs/speed.md has their figures. Sourced by ./dev.

COMMANDS+=("bench [PART]...        time rankup beside its peers; see docs/speed.md"
    "bench-against COMMIT   time rankup beside a build of that commit")

readonly BENCH=$ROOT/contrib/bench
readonly BENCH_PARTS=(plan added step-4 step-32 step-256 reduce footprint restart standby swap ending
    detour tagging probe diagnosis traffic keeper plot)

# on_nodes COUNT COMMAND...: in an allocation of a whole cluster, so that no step waits in the queue.
on_nodes() {
    FT_LAUNCHER=$VENV/layers/resiliency/bin/ft_launcher PYTHONPATH=$ROOT/contrib/python/src \
        "$ROOT/tests/throwaway-cluster" --nodes "$1" --cpus 8 \
        --networks 2 "${user[@]}" salloc --quiet --nodes "$1" --exclusive "${@:2}"
}

bench_part() {
    local nodes=2 medians=$BUILD/bench.json user=()
    # As jobs do. For root, hwloc reads four times as much of each PCI device.
    ((EUID != 0)) || user=(--user nobody)
    [[ $1 != traffic && $1 != detour ]] || user=(--as-root)
    [[ -s $medians ]] || echo '{}' | install -m 666 /dev/stdin "$medians"
    case $1 in
    plan | diagnosis) "$BUILD/main/contrib/bench/$1" && return ;;
    keeper) "$BUILD/main/contrib/bench/many_nodes" 256 512 1024 2048 && return ;;
    plot) python "$BENCH/plot.py" "$medians" >"$BUILD/speed.svg" && return ;;
    traffic)
        for nodes in 8 16 32 64; do on_nodes "$nodes" python "$BENCH/traffic.py"; done
        return
        ;;
    step-32 | ending | detour) nodes=4 ;;
    step-256) nodes=32 ;;
    restart) need_python_layer resiliency nvidia-resiliency-ext ;;
    swap)
        "$ROOT/tests/throwaway-cluster" --nodes 4 --cpus 8 --as-root \
            python "$BENCH/launch.py" --rounds "${ROUNDS:-5}" --save "$medians" "$1"
        return
        ;;
    esac
    on_nodes "$nodes" python "$BENCH/launch.py" --rounds "${ROUNDS:-5}" --save "$medians" "$1"
}

command_bench() {
    local part parts=("$@")
    (($#)) || parts=("${BENCH_PARTS[@]}")
    for part in "${parts[@]}"; do
        [[ " ${BENCH_PARTS[*]} " == *" $part "* ]] ||
            { echo "dev: no benchmark '$part'; there are: ${BENCH_PARTS[*]}" >&2 && return 2; }
    done
    need_torch
    prepare test-programs "${CLUSTER_PACKAGES[@]}" strace nftables
    for part in "${parts[@]}"; do bench_part "$part"; done
}

command_bench-against() {
    local other=$BUILD/against user=()
    (($# == 1)) || { usage >&2 && return 2; }
    ((EUID != 0)) || user=(--user nobody)
    need_torch
    prepare test-programs "${CLUSTER_PACKAGES[@]}" git
    step "building $1"
    rm -rf "$other" && mkdir "$other"
    git -C "$ROOT" archive "$1" | tar -x -C "$other"
    (cd "$other" && quietly autoreconf --install && quietly ./configure "${NVIDIA_FLAGS[@]}" &&
        quietly make -j"$(nproc)" test-programs)
    on_nodes 4 python "$BENCH/compare.py" --rounds "${ROUNDS:-5}" "$other" "$BUILD/main"
}
