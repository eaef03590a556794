#!/usr/bin/env bats
# The manylinux wheel, installed by pip outside the checkout. It needs a cluster, and root.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # tasks expand their own variables; launch sets stderr

load ../helpers
load shipping

ENVIRONMENT="$OLD_ROOT/opt/my env"
# No other rankup is in it.
ACTIVE=(env -u PYTHONPATH "VIRTUAL_ENV=$ENVIRONMENT" "PATH=$ENVIRONMENT/bin:/usr/bin")

setup_file() {
    make_old_root
    PIP_NO_INDEX=1 new_environment "$ENVIRONMENT" "$WHEEL"
}

@test "the wheel is for any Python and glibc 2.28, and installs the programs themselves" {
    assert_equal "${WHEEL##*/}" "$(rankup --version | tr ' ' -)-py3-none-manylinux_2_28_x86_64.whl"
    assert_has_programs "$ENVIRONMENT"
}

@test "each library in the wheel has its licence" {
    local library package licences=$ENVIRONMENT/share/licenses/rankup
    for library in "$ENVIRONMENT"/libexec/rankup/lib/lib*; do
        library=${library##*/}
        package=$(awk "/^${library%%[-.]*}[-.]/ { print \$2 }" "$licences/CONTENTS")
        [[ $package && $(ls "$licences/$package") ]] || flunk "$library has no licence"
    done
}

@test "the wheel trains under srun, and makes an NCCL id" {
    cp "$TRAIN" .
    launch "${ACTIVE[@]}" "PYTHONPATH=$TORCH" srun --mpi=pmix -K -N2 rankup --nccl on python train.py --steps 5
    assert_trained 2 2
    assert_equal "$(grep -c ^rankup: <<<"$stderr")" 1
}

@test "the wheel's probe, Python package and rankup-torchrun work together, without PMIx" {
    cat >script.py <<'END'
import os, sys, rankup
with rankup.worker() as w:
    os.write(1, f"{w.rank} {rankup.__file__.startswith(sys.prefix)} {'_rankup_probe' in sys.modules}\n".encode())
END
    launch "${ACTIVE[@]}" srun --mpi=none -N2 rankup-torchrun --nnodes 2 --nproc_per_node 2 \
        --rdzv_backend c10d --rdzv_endpoint n1 script.py
    assert_status 0
    assert_lines {0..3}" True True"
}

@test "the installed programs run where there is only glibc 2.28, and read the site's rankup.conf" {
    local mpi rankup=("${IN_OLD_ROOT[@]}" "/opt/my env/bin/rankup")
    local engine=(/bin/sh -c 'echo $RANK $SITE /lib64/libc-*')
    echo '--env SITE=ours' >"$OLD_ROOT/etc/rankup.conf"
    for mpi in pmix none; do
        launch srun --mpi=$mpi -K -N2 "${rankup[@]}" --check "${engine[@]}"
        assert_lines {0,1}" ours /lib64/libc-2.28.so"
    done
    launch "${rankup[@]}" -n 2 "${engine[@]}"
    assert_lines {0,1}" ours /lib64/libc-2.28.so"
}

@test "pip's --user and --target work, and uninstalling leaves no file" {
    local pip=(/usr/bin/python3 "$TORCH/pip" --quiet) folder
    export PYTHONUSERBASE=$PWD/user PIP_BREAK_SYSTEM_PACKAGES=1 PIP_NO_INDEX=1
    "${pip[@]}" install --user --ignore-installed "$WHEEL"
    "${pip[@]}" install --target target "$WHEEL"
    for folder in user target; do
        launch "$folder/bin/rankup" -n 2 printenv RANK
        assert_lines 0 1
    done
    "${pip[@]}" uninstall --yes rankup
    assert_equal "$(find user ! -type d)" ""
}
