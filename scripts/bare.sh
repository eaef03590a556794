# shellcheck shell=bash
# Shows that ./dev does all of its own set-up. Sourced by ./dev.

COMMANDS+=("test-bare [SUITE]...   run build, test --quick, demo and test on a bare Debian 12")

readonly BARE=$BUILD/roots/bare-scratch

# in_bare COMMAND...: of this machine's variables, only those that lead to the packages get there.
in_bare() {
    local ways
    mapfile -t ways < <(env | grep -iE '^(PIP_|[a-z]+_proxy=)')
    "$IN_ROOT" "$BARE" env --ignore-environment --chdir=/rankup HOME=/root PATH=/usr/bin:/usr/sbin \
        "${ways[@]}" "$@"
}

# Debian's essential packages and apt, the site's own certificates, and this checkout's files.
make_bare() {
    need_packages git
    need_root bare bookworm apt
    as_root rm -rf --one-file-system "$BARE"
    as_root cp -a "$ROOTS/bare" "$BARE"
    as_root cp -rL --parents /usr/local/share/ca-certificates "$BARE"
    as_root mkdir "$BARE/rankup"
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
        tar -C "$ROOT" --null --files-from=- -c | as_root tar -C "$BARE/rankup" -x --no-same-owner
}

command_test-bare() {
    make_bare
    step "./dev build, which must have NCCL"
    in_bare ./dev build
    in_bare grep -x '#define HAVE_NCCL 1' build/main/config.h
    step "./dev test --quick, after which there must be no PyTorch and no Slurm"
    in_bare ./dev test --quick
    in_bare sh -c '! .venv/bin/pip show --quiet torch && ! command -v slurmd'
    in_bare ./dev demo
    in_bare ./dev test "$@"
}
