# shellcheck shell=bash
# The packages, the wheel and the bundle, and the tests of what is installed. Sourced by ./dev.

COMMANDS+=("deb                    build Debian packages for this machine, in build/deb"
    "rpm                    build RPM packages for this machine, in build/rpm"
    "wheel                  build a wheel with the programs and their libraries, in build/wheel"
    "bundle                 build a relocatable rankup with its libraries, as build/bundle"
    "test-packages          test deb, rpm, pip's build from git, and the bundle under prterun"
    "test-containers        run jobs in Apptainer, with rankup inside the image and outside")
SUITES+=(plugin shipping debian13)

readonly DEB_PACKAGES=(build-essential debhelper pkgconf libpmix-dev libhwloc-dev libjansson-dev
    libevent-dev libslurm-dev libcmocka-dev)
readonly BUNDLE_TESTS=(--as-root bats --tap --timing --filter-tags '!prterun'
    "$ROOT/tests/shipping/bundle.bats")
readonly ROOTS=$BUILD/roots IN_ROOT=$ROOT/tests/shipping/in-root

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

host_release() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# Sets TARBALL. NVIDIA's headers are copied to where a root and a sysroot see them too.
make_tarball() {
    local header folder include=$BUILD/nvidia/include
    [[ -z ${TARBALL-} ]] || return 0
    quietly make -C "$BUILD/main" dist
    TARBALL=$BUILD/main/rankup-$("$BUILD/main/rankup" --version | cut -d ' ' -f 2).tar.gz
    PACKAGE_FLAGS=("${NVIDIA_FLAGS[@]}")
    [[ ${NVIDIA_FLAGS[0]} != --without-* ]] || return 0
    rm -rf "$include" && mkdir -p "$include"
    for header in cuda_runtime_api.h nccl.h; do
        # shellcheck disable=SC2016 # make expands it
        folder=$(make -s -C "$BUILD/main" headers --eval='headers: ; @$(CC) $(NVIDIA_CPPFLAGS) \
            -M -x c /dev/null -include '$header | grep -o "[^ ]*/$header")
        find "${folder%/*}/" -maxdepth 1 \( -name '*.h*' -o -name crt -o -name nv \) \
            -exec cp -rL -t "$include" {} +
    done
    PACKAGE_FLAGS=("--with-cuda=$BUILD/nvidia" "--with-nccl=$BUILD/nvidia")
}

# need_root NAME PARENT PACKAGE...: makes build/roots/NAME. PARENT is a root, or a Debian release.
need_root() {
    local root=$ROOTS/$1
    [[ -f $root/installed && $(<"$root/installed") == "$*" ]] && return
    need_packages mmdebstrap debian-archive-keyring
    step "making build/roots/$1"
    mkdir -p "$ROOTS"
    as_root rm -rf --one-file-system "$root"
    if [[ -d $ROOTS/$2 ]]; then
        as_root cp -a "$ROOTS/$2" "$root"
        quietly "$IN_ROOT" "$root" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y --no-install-recommends "${@:3}"
    else
        quietly as_root mmdebstrap --variant=apt --skip=cleanup/apt/lists --include="${*:3}" \
            --dpkgopt=force-unsafe-io "$2" "$root"
        as_root cp /etc/hosts "$root/etc"
    fi
    echo "$*" | as_root tee "$root/installed" >/dev/null
}

make_debs() {
    need_packages "${DEB_PACKAGES[@]}"
    make_tarball
    step "building build/deb"
    rm -rf "$BUILD/deb"
    RANKUP_CONFIGURE_FLAGS="${PACKAGE_FLAGS[*]}" \
        quietly "$ROOT/contrib/packaging/make-debs" "$TARBALL" "$BUILD/deb"
}

# --nodeps: rpm does not know what dpkg has installed.
make_rpms() {
    need_packages rpm
    make_tarball
    step "building build/rpm"
    rm -rf "$BUILD/rpm"
    quietly rpmbuild -tb --nodeps --define "_topdir $BUILD/rpm" \
        --define "configure_flags ${PACKAGE_FLAGS[*]}" "$TARBALL"
}

# The bundle is the wheel without its Python package.
# That build of libxml2 does without ICU and libstdc++, which are three times the rest.
make_wheel_and_bundle() {
    [[ -z ${WHEEL_MADE-} ]] || return 0
    WHEEL_MADE=1
    need_packages jq unzip
    need_python_layer wheel 'hatchling~=1.33' 'auditwheel~=6.8.2' patchelf
    need_conda bundle 'libpmix 6.1.*' jansson libevent 'sysroot_linux-64 2.28.*' \
        'libxml2-16 * hf2a90c1_*'
    make_tarball
    step "building build/wheel and build/bundle"
    rm -rf "$BUILD"/{wheel,bundle}
    PATH=$VENV/layers/wheel/bin:$PATH quietly "$ROOT/contrib/packaging/make-wheel" "$TARBALL" \
        "$BUILD/conda/bundle" "$BUILD/wheel" "${PACKAGE_FLAGS[@]}"
    unzip -q "$BUILD"/wheel/*.whl '*.data/data/*' -d "$BUILD/wheel/unpacked"
    mv "$BUILD"/wheel/unpacked/*/data "$BUILD/bundle"
    rm -r "$BUILD/wheel/unpacked"
}

command_deb() {
    prepare all
    make_debs
    ls "$BUILD"/deb/*.deb
}

command_rpm() {
    prepare all
    make_rpms
    ls "$BUILD"/rpm/RPMS/*/*.rpm
}

command_wheel() {
    prepare all
    make_wheel_and_bundle
    ls "$BUILD"/wheel/*.whl
}

command_bundle() {
    prepare all
    make_wheel_and_bundle
    du -sh "$BUILD/bundle"
}

suite_plugin() {
    need_packages libmpich-dev mpich bsdutils
    record plugin "$ROOT/tests/plugin/run"
}

suite_shipping() {
    need_packages groff-base bash-completion busybox-static git
    make_wheel_and_bundle
    record manuals run_bats "$ROOT"/tests/shipping/{manuals,completion,python}.bats
    record examples "$ROOT/tests/throwaway-cluster" --gpus 4 \
        --plugstack "required $BUILD/main/plugin/spank_rankup.so path=$BUILD/main/rankup" \
        bats --tap --timing "$ROOT/tests/shipping/examples.bats"
    record wheel-and-bundle "$ROOT/tests/throwaway-cluster" "${BUNDLE_TESTS[@]}" \
        "$ROOT/tests/shipping/wheel.bats"
}

# test_debs NAME ROOT FOLDER: installs FOLDER's packages in a copy of a root that has only Slurm.
test_debs() {
    as_root rm -rf --one-file-system "$ROOTS/scratch"
    as_root cp -a "$ROOTS/$2" "$ROOTS/scratch"
    record "$1" "$IN_ROOT" "$ROOTS/scratch" env DEBS="$3" RANKUP_BUILD=/nowhere \
        BATS_TEST_TIMEOUT=300 bats --tap --timing tests/shipping/deb.bats
    as_root rm -rf --one-file-system "$ROOTS/scratch"
}

# cluster_lane NAME FILE...: starts these tests in the background, with the caller's inside.
cluster_lane() {
    record "debian13-cluster-$1" "${inside[@]}" "LD_LIBRARY_PATH=$BUILD/nvidia/lib" \
        tests/throwaway-cluster --nodes 4 --cpus 16 --gpus 4 --networks 2 bats --tap --timing \
        --filter-tags '!torch' "${@:2}" >"$RESULTS/debian13-lane-$1" 2>&1 &
}

# One build gives the packages and the programs for the other tests.
build_debian13() {
    local debs=$BUILD/deb13 inside=("$IN_ROOT" "$ROOTS/trixie-dev" env)
    need_root trixie-slurm trixie "${CLUSTER_PACKAGES[@]}" bats procps
    need_root trixie-dev trixie-slurm "${DEB_PACKAGES[@]}" libopenmpi-dev hwloc-nox jq nftables \
        busybox-static python-is-python3
    make_tarball
    step "building build/deb13"
    as_root rm -rf "$debs"
    quietly "${inside[@]}" RANKUP_CONFIGURE_FLAGS="--enable-werror ${PACKAGE_FLAGS[*]}" \
        contrib/packaging/make-debs "$TARBALL" "$debs"
    quietly "${inside[@]}" make -C "$debs/source/build" -j"$(nproc)" test-programs
}

# The root has no PyTorch.
suite_debian13() {
    local debs=$BUILD/deb13
    local inside=("$IN_ROOT" "$ROOTS/trixie-dev" env BATS_TEST_TIMEOUT=300
        "RANKUP_BUILD=$debs/source/build" "PATH=$debs/source/build:/usr/bin:/usr/sbin")
    build_debian13
    make_wheel_and_bundle
    mkdir -p "$BUILD/nvidia/lib"
    cp -u "$VENV"/lib/python3*/site-packages/nvidia/nccl/lib/libnccl.so.2 "$BUILD/nvidia/lib"
    # The cluster tests mostly wait, so they run in two lanes, and the others meanwhile.
    cluster_lane a tests/cluster/{engine,faults,placement}.bats
    cluster_lane b tests/cluster/{network,watch}.bats
    test_debs debian13-packages trixie-slurm "$debs"
    record debian13-plugin "${inside[@]}" tests/plugin/run '!torch,!mpich'
    record debian13-bundle "${inside[@]}" tests/throwaway-cluster "${BUNDLE_TESTS[@]}"
    wait
    cat "$RESULTS"/debian13-lane-*
}

command_test-packages() {
    prepare_tests
    need_packages busybox-static cpio git
    make_debs
    need_root host-slurm "$(host_release)" "${CLUSTER_PACKAGES[@]}" bats procps
    test_debs deb host-slurm "$BUILD/deb"
    make_rpms
    record rpm run_bats "$ROOT/tests/shipping/rpm.bats"
    make_wheel_and_bundle
    need_conda python "python $(python -c 'import sys; print("%d.%d" % sys.version_info[:2])').*" \
        libstdcxx
    record old-glibc "$ROOT/tests/throwaway-cluster" --as-root bats --tap --timing \
        "$ROOT/tests/shipping/old-glibc.bats"
    record from-git run_bats "$ROOT/tests/shipping/from-git.bats"
    need_conda openmpi 'openmpi 5.*'
    record prterun run_bats --filter-tags prterun "$ROOT/tests/shipping/bundle.bats"
    sum_up
}

# The image has Python and the wheel, and no Slurm, PMIx, hwloc, MUNGE or compiler.
command_test-containers() {
    prepare_tests
    make_wheel_and_bundle
    need_conda apptainer 'apptainer 1.4.*'
    need_root host-python "$(host_release)" python3-venv
    as_root rm -rf --one-file-system "$ROOTS/image"
    as_root cp -a "$ROOTS/host-python" "$ROOTS/image"
    quietly "$IN_ROOT" "$ROOTS/image" python3 -m venv /opt/env
    quietly "$IN_ROOT" "$ROOTS/image" /opt/env/bin/pip install --no-index "$BUILD"/wheel/*.whl
    echo /opt/torch | as_root tee "$(echo "$ROOTS"/image/opt/env/lib/*/site-packages)/torch.pth" >/dev/null
    record containers "$ROOT/tests/throwaway-cluster" --user nobody bats --tap --timing \
        "$ROOT/tests/shipping/containers.bats"
    sum_up
}
