# Shared by the tests of the manuals, the wheel, the bundle and the packages.
# shellcheck disable=SC2016,SC2034,SC2154 # inner shells expand their own variables; the tests use these

WHEEL=$(echo "$ROOT"/build/wheel/*.whl)
# The folder that has PyTorch, and pip.
TORCH=$(echo "$ROOT"/.venv/lib/python3*/site-packages)
OLD_ROOT=$BATS_FILE_TMPDIR/root

# As a container runtime would: the node's /run has the PMIx server's folders.
IN_OLD_ROOT=(unshare --mount sh -c 'for path in proc sys dev run; do mount --rbind "/$path" "$0/$path"; done
    exec chroot "$0" "$@"' "$OLD_ROOT")

# A root with RHEL 8's glibc, a shell, and nothing else.
make_old_root() {
    mkdir -p "$OLD_ROOT"/{opt,bin,lib64,etc,tmp,run,proc,sys,dev}
    cp -a "$ROOT"/build/conda/bundle/*/sysroot/lib64/{ld-*,lib{c,dl,m,pthread,rt,util,nss_files}[-.]*} \
        "$OLD_ROOT/lib64"
    cp /etc/{hosts,passwd,group} "$OLD_ROOT/etc"
    cp "$(command -v busybox)" "$OLD_ROOT/bin/sh"
}

# The programs that the sources' makefiles declare.
program_names() {
    echo rankup-torchrun
    sed -n 's/^bin_PROGRAMS +\?= //p' "$ROOT/Makefile.am" "$ROOT"/src/*/local.mk | xargs -n 1
}

# assert_has_programs PREFIX: each is a binary that runs, with its manual and its completion.
assert_has_programs() {
    local name
    for name in $(program_names); do
        assert_equal "$(head -c 4 "$1/bin/$name")" $'\x7fELF'
        assert_has "$("$1/bin/$name" --help | head -n 1)" " $name "
        ls "$1/share/man/man1/$name".1*
        grep -E "^complete .* $name( |$)" "$1/share/bash-completion/completions/$name"
    done
}

# completions LINE: what Tab offers at the end of LINE.
completions() {
    bash -c 'source /usr/share/bash-completion/bash_completion
        source "$0/contrib/completion/rankup"
        compopt() { :; }
        COMP_LINE=$1 COMP_POINT=${#1}
        read -ra COMP_WORDS <<<"${1//=/ = }"
        [[ $1 != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        complete -W "first second" engine
        _rankup "${COMP_WORDS[0]}"
        printf "%s\n" "${COMPREPLY[@]}" | sort -u | xargs' "$ROOT" "$1"
}

# new_environment FOLDER REQUIREMENT: a venv with only that.
new_environment() {
    python -m venv --without-pip "$1"
    pip --python "$1/bin/python" install --quiet "$2"
}

# assert_trained RANKS HOSTS
assert_trained() {
    assert_status 0
    assert_has "$output" "all $1 rank(s) on $2 host(s) hold the same weights"
}
