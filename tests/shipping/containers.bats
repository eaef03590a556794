#!/usr/bin/env bats
# Apptainer under srun, as a user without privileges. The image is a folder with Debian, Python and
# the wheel. PyTorch is mounted into it from .venv.
# shellcheck disable=SC2154 # launch sets stderr

load ../helpers
load shipping

IMAGE=$ROOT/build/roots/image

setup_file() {
    export HOME=$BATS_FILE_TMPDIR PATH=$ROOT/build/bundle/bin:/usr/bin:$ROOT/build/conda/apptainer/bin
    export APPTAINER_BIND=$TORCH:/opt/torch:ro APPTAINERENV_PREPEND_PATH=/opt/env/bin
    unset VIRTUAL_ENV PYTHONPATH
}

@test "the image has no PMIx, hwloc, MUNGE, Slurm or compiler" {
    launch apptainer exec "$IMAGE" sh -c '/sbin/ldconfig -p | grep -E "libc\.|pmix|hwloc|munge|slurm"
        command -v gcc; command -v srun; command -v rankup'
    assert_has "${lines[0]}" libc.so.6
    assert_equal "${lines[*]:1}" /opt/env/bin/rankup
}

@test "rankup inside the image trains, with PMIx and without" {
    cp "$TRAIN" .
    # Without MUNGE, only PMIx satisfies that option.
    RANKUP_OPTIONS='--auth munge' launch srun -N2 --mpi=pmix -K apptainer exec "$IMAGE" rankup python train.py
    assert_trained 2 2
    launch srun -N2 --mpi=none -K apptainer exec "$IMAGE" rankup python train.py
    assert_trained 2 2
}

@test "rankup outside the image trains, with PMIx and without" {
    local mpi
    cp "$TRAIN" .
    for mpi in pmix none; do
        launch srun -N2 --mpi=$mpi -K rankup apptainer exec "$IMAGE" python train.py
        assert_trained 2 2
    done
}

@test "a bundle that is mounted into the image trains" {
    cp "$TRAIN" .
    launch srun -N2 --mpi=pmix -K apptainer exec --bind "$ROOT/build/bundle:/opt/rankup" "$IMAGE" \
        /opt/rankup/bin/rankup python train.py
    assert_trained 2 2
}

@test "without PMIx, MUNGE works inside once its socket and library are mounted" {
    local job=("$IMAGE" rankup --auth munge python train.py)
    cp "$TRAIN" .
    launch srun -N2 --mpi=none -K apptainer exec "${job[@]}"
    assert_has "$stderr" "there is no libmunge.so.2"
    launch srun -N2 --mpi=none -K apptainer exec --bind /run/munge,/usr/lib/x86_64-linux-gnu/libmunge.so.2 \
        "${job[@]}"
    assert_trained 2 2
}

@test "a watched job names the rank that failed and has the probe, inside and outside" {
    cat >fail.py <<'END'
import os, signal, sys
assert "_rankup_probe" in sys.modules
if os.environ["RANK"] == "1":
    raise KeyError("a bad sample")
signal.pause()
END
    launch srun -N2 --mpi=pmix apptainer exec "$IMAGE" rankup --watch python fail.py
    assert_said 1 "KeyError: 'a bad sample'"
    launch srun -N2 --mpi=pmix rankup --watch apptainer exec "$IMAGE" python fail.py
    assert_said 1 "KeyError: 'a bad sample'"
}

@test "rankup inside says that --cleanenv has removed the task's variables" {
    launch srun -N2 --mpi=pmix apptainer exec --cleanenv "$IMAGE" rankup true
    assert_has "$stderr" "task without its variables"
}
