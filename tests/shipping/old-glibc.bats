#!/usr/bin/env bats
# The wheel and PyTorch in a root with glibc 2.28 and conda-forge's Python. It needs a cluster, and root.
# shellcheck disable=SC2016 # the inner shell expands its own variables

load ../helpers
load shipping

@test "pip installs the wheel where there is only glibc 2.28 and Python, and it trains" {
    local python=$ROOT/build/conda/python mpi
    make_old_root
    mkdir -p "$OLD_ROOT"{"$python",/torch}
    mount --bind -o ro "$python" "$OLD_ROOT$python"
    mount --bind -o ro "$TORCH" "$OLD_ROOT/torch"
    cp "$WHEEL" "$TRAIN" "$OLD_ROOT/opt"
    "${IN_OLD_ROOT[@]}" "$python/bin/python" -m venv /opt/env
    "${IN_OLD_ROOT[@]}" /opt/env/bin/pip install --no-index "/opt/${WHEEL##*/}"
    local job=(/bin/sh -c 'PATH=/opt/env/bin PYTHONPATH=/torch LD_LIBRARY_PATH=$0/lib \
        exec rankup "$@" python /opt/train.py --steps 5' "$python")
    launch "${IN_OLD_ROOT[@]}" "${job[@]}" -n 2
    assert_trained 2 1
    for mpi in pmix none; do
        launch srun --mpi=$mpi -K -N2 "${IN_OLD_ROOT[@]}" "${job[@]}"
        assert_trained 2 2
    done
}

teardown_file() {
    grep -o "${OLD_ROOT}[^ ]*" /proc/mounts | xargs -r umount
}
