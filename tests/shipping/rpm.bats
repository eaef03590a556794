#!/usr/bin/env bats
# The packages of ./dev rpm. They are built on Debian, so rpm cannot check what they depend on.
# shellcheck disable=SC2016,SC2154 # tasks expand their own variables; launch sets stderr

load ../helpers
load shipping

RPMS=$ROOT/build/rpm/RPMS/$(uname -m)

@test "the plugin's package is tied to this release of Slurm" {
    local release
    release=$(sed -n 's/^SLURM_RELEASE = //p' "$RANKUP_BUILD/Makefile")
    launch rpm -qp --requires "$RPMS"/rankup-spank-[0-9]*".slurm$release".*.rpm
    assert_equal "$(grep ^slurm <<<"$output")" "slurm >= $release"$'\n'"slurm < $release.9999"
}

@test "a two-node job runs from the unpacked packages" {
    local package
    for package in "$RPMS"/*.rpm; do rpm2cpio "$package" | cpio -id --quiet; done
    [[ ! -e etc ]]
    assert_has_programs usr
    launch "$ROOT/tests/throwaway-cluster" \
        --plugstack "required $(echo "$PWD"/usr/lib*/rankup/spank_rankup.so) path=$PWD/usr/bin/rankup" \
        srun --rankup -N2 sh -c 'echo $RANK $MASTER_ADDR'
    assert_lines {0,1}" 10.77.0.1"
}
