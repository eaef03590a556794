# shellcheck shell=bash
# shellcheck disable=SC2153 # ./dev sets ROOT
# The tests of --standby and rankup-failover. Sourced by ./dev.

COMMANDS+=("test-recovery-debian13 run those of rankup-failover, and with PyTorch, on Slurm 24.11")
SUITES+=(recovery)

readonly RECOVERY=$ROOT/tests/recovery
readonly LOSING_CLUSTER=("$ROOT/tests/throwaway-cluster" --nodes 7 --cpus 8 --as-root
    env BATS_TEST_TIMEOUT=600 bats --tap --timing)

suite_recovery() {
    record standby run_bats "$RECOVERY/standby.bats"
    record failover "${LOSING_CLUSTER[@]}" --filter-tags '!alone' "$RECOVERY"/{failover,training}.bats
}

test_standbys_alone() {
    record standby-training "${LOSING_CLUSTER[@]}" --filter-tags alone "$RECOVERY/training.bats"
}

# The root gets this machine's Python, for which .venv's PyTorch is built.
command_test-recovery-debian13() {
    local root=$ROOTS/trixie-dev python links=$BUILD/host-python
    prepare_tests
    build_debian13
    python=$(realpath "$VENV/bin/python")
    as_root cp -a --parents "$python" "/usr/lib/${python##*/}" "$root"
    mkdir -p "$links"
    ln -sf "$python" "$links/python"
    record debian13-recovery "$IN_ROOT" "$root" env "RANKUP_BUILD=$BUILD/deb13/source/build" \
        "PATH=$BUILD/deb13/source/build:$links:/usr/bin:/usr/sbin" \
        "PYTHONPATH=$VENV/lib/${python##*/}/site-packages" \
        "${LOSING_CLUSTER[@]}" "$RECOVERY"/{failover,training}.bats
    sum_up
}
