#!/usr/bin/env bats
# The packages in $DEBS, in a root that has Slurm and no compiler. The tests run in order.
# shellcheck disable=SC2016,SC2154 # tasks expand their own variables; launch sets stderr

load ../helpers
load shipping

CLUSTER=("$ROOT/tests/throwaway-cluster" --user nobody)

@test "the packages install, with what they depend on" {
    run ! command -v gcc
    DEBIAN_FRONTEND=noninteractive launch apt-get install -y --no-install-recommends \
        "$DEBS"/{rankup,librankup0,librankup-dev,rankup-spank}_*.deb
    assert_status 0
    assert_has_programs /usr
    ls /usr/share/man/man3/rankup.3.gz /usr/share/man/man8/spank_rankup.8.gz \
        /usr/include/rankup.h /usr/lib/*/pkgconfig/rankup.pc /usr/share/doc/rankup/admin.md
    assert_has "$(ldconfig -p)" librankup.so.0
    assert_has "$(rankup --help)" " /etc/rankup.conf"
}

@test "the plugin is inactive, and tied to this release of Slurm" {
    local release
    release=$(slurmd -V | grep -oE '[0-9]+\.[0-9]+' | head -n 1)
    assert_has "$(dpkg-query -W -f='${Depends}' rankup-spank)" \
        "slurm-wlm-basic-plugins (>= $release), slurm-wlm-basic-plugins (<< $release.9999)"
    assert_equal "$(dpkg -L rankup rankup-spank | grep ^/etc)" ""
    assert_equal "$(grep -rl rankup /etc/slurm)" ""
}

@test "a two-node job runs from the packages, with and without the plugin" {
    cd /
    launch "${CLUSTER[@]}" srun --mpi=pmix -K -N2 --ntasks-per-node=2 \
        rankup sh -c 'echo $RANK $(id -un) $(hostname)'
    assert_lines {0,1}" nobody n1" {2,3}" nobody n2"
    launch "${CLUSTER[@]}" --plugstack "include /usr/share/rankup/plugstack.conf" \
        srun --rankup -N2 sh -c 'echo $RANK $MASTER_ADDR'
    assert_lines {0,1}" 10.77.0.1"
}

@test "removing the packages leaves nothing" {
    launch dpkg --purge rankup rankup-spank librankup0 librankup-dev
    assert_status 0
    assert_equal "$(find /usr /etc -name '*rankup*' -not -path "$ROOT*")" ""
}
