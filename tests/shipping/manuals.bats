#!/usr/bin/env bats
# The manuals, --help, the docs and the completion agree with the program.
# shellcheck disable=SC2016 # the patterns hold backquotes

load ../helpers
load shipping

# render PAGE: as plain text, with no line broken.
render() {
    groff -man -Tascii -P-cbou -rLL=5000n -rHY=0 "$ROOT/man/$1"
}

# section PAGE TITLE
section() {
    render "$1" | sed -n "/^$2\$/,/^[A-Z]/p"
}

options_of_help() {
    rankup --help | sed -nE 's/^ +((-., )?--[a-z-]+(\[=[^ ]+| [^ ]+)?)  .*/\1/p'
}

# assert_all_in TEXT WORD...
assert_all_in() {
    local word
    (($# > 5)) || flunk "too few words to look for: ${*:2}"
    for word in "${@:2}"; do grep -qwF -- "$word" <<<"$1" || flunk "'$word' is missing"; done
}

@test "groff has no complaint about any manual" {
    local page
    for page in "$ROOT"/man/*.[1-8]; do
        assert_equal "$(groff -man -Tutf8 -ww -z "$page" 2>&1)" ""
    done
}

@test "the option table, --help, rankup(1) and interface.md have the same options and values" {
    local help
    help=$(options_of_help)
    assert_equal "$(grep -oE -- '--[a-z-]+' <<<"$help")" \
        "$(sed -nE "s/^    \{\"([a-z-]+)\", ('.'|0), KIND_.*/--\1/p" "$ROOT/src/options/options.c")"
    assert_has "$help" "--bind auto|near|none"
    assert_equal "$(sed -n '/^\.SH OPTIONS/,/^\.SH/{/^\.TP/{n;s/\\f[BIR]//g;s/\\-/-/g;p}}' \
        "$ROOT/man/rankup.1")" "$help"
    assert_equal "$(sed -nE 's/^\| `(-[^`]+)` \|.*/\1/p' "$ROOT/docs/interface.md" | tr -d "\\\\")" "$help"
}

@test "rankup(1) has every placeholder, variable and exit status of interface.md" {
    local names page=$ROOT/docs/interface.md
    mapfile -t names < <(grep '^| `%{' "$page" | cut -d '|' -f 2 | grep -oE '%\{[a-z_]+\}')
    assert_all_in "$(section rankup.1 PLACEHOLDERS)" "${names[@]}"
    mapfile -t names < <(sed -n '/^## Environment/,/^## /p' "$page" | grep '^| `' | cut -d '|' -f 2 |
        grep -oE '[A-Z][A-Za-z_]+')
    assert_all_in "$(section rankup.1 ENVIRONMENT)" "${names[@]}"
    mapfile -t names < <(sed -n '/^## Exit status/,/^## /s/^| \([0-9]*\) |.*/\1/p' "$page")
    assert_all_in "$(section rankup.1 'EXIT STATUS')" 143 "${names[@]}"
}

@test "each message that troubleshooting.md quotes is in the source" {
    local message messages
    # Joins the pieces of each string.
    cat "$ROOT"/src/*/*.c "$ROOT"/src/probe/*.py "$ROOT"/plugin/*.c | sed -zE 's/"[[:space:]]+"//g; s/%%/%/g' >source
    mapfile -t messages < <(grep '^| `' "$ROOT/docs/troubleshooting.md" | cut -d '|' -f 2 |
        grep -oE '`[^`]+`' | tr -d '`' | grep -vE '^(srun|rankup) ')
    ((${#messages[@]} > 30))
    for message in "${messages[@]}"; do
        grep -qF -- "$message" source || flunk "no source says: $message"
    done
}

@test "every link of the manual leads to a page and a heading, and every page is installed and in the README" {
    local page link file
    for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
        ! grep -E '^(<{7}|={7}|>{7})' "$page" || flunk "$page has the marks of a merge"
        [[ $page == */README.md ]] || assert_has "$(<"$ROOT/README.md")" "(docs/${page##*/})"
        assert_has "$(cat "$ROOT"/Makefile.am "$ROOT"/{src/*,plugin,tests/*}/local.mk)" "${page#"$ROOT/"}"
        while read -r link; do
            file=${page%/*}/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            [[ -e $file ]] || flunk "$page links to $link"
            [[ $link != *'#'* ]] || sed -n 's/^#\+ //p' "$file" | tr 'A-Z ' a-z- | tr -cd 'a-z0-9\n-' |
                grep -qxF -- "${link#*#}" || flunk "$page links to $link"
        done < <(grep -oP '\]\(\K[^)]+' "$page")
    done
}

@test "architecture.md names every folder of the source" {
    assert_equal "$(grep -oE '^\| `src/[a-z]+' "$ROOT/docs/architecture.md" | cut -d / -f 2 | sort)" \
        "$(basename -a "$ROOT"/src/*/ | sort)"
}

@test "each file that architecture.md names is there" {
    local file files
    # shellcheck disable=SC2016 # the backticks are Markdown's
    mapfile -t files < <(grep -oE '`[a-z]+/[a-z_]+\.[ch]`' "$ROOT/docs/architecture.md" | tr -d '`')
    ((${#files[@]} > 40))
    for file in "${files[@]}"; do [[ -f $ROOT/src/$file ]] || flunk "there is no src/$file"; done
}

@test "the RPM spec has this version" {
    assert_equal "rankup $(sed -n 's/^Version: *//p' "$ROOT/contrib/packaging/rankup.spec")" \
        "$(rankup --version)"
}

@test "bash completes options, their values, the command and its arguments" {
    touch node.xml
    assert_equal "$(completions 'rankup --')" "$(options_of_help | grep -oE -- '--[a-z-]+' | sort | xargs)"
    assert_equal "$(completions 'rankup --no-str')" --no-strict
    assert_equal "$(completions 'rankup --bind n')" "near none"
    assert_equal "$(completions 'rankup -q --explain=s')" svg
    assert_equal "$(completions 'rankup -n ')" auto
    assert_equal "$(completions 'rankup --topology no')" node.xml
    assert_equal "$(completions 'rankup -n 2 --env A=1 --explain rankup-ch')" rankup-check
    assert_equal "$(completions 'rankup --bind=near -- engine s')" second
    assert_equal "$(completions 'rankup engine --bin')" ""
}
