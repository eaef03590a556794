#!/usr/bin/env bats
# The Python package alone, installed in a new environment and run outside the checkout.
# shellcheck disable=SC2154 # launch sets output

load ../helpers
load shipping

# assert_installs PIP-REQUIREMENT
assert_installs() {
    new_environment env "$1"
    rm -rf source
    launch rankup -n 2 env/bin/python -c 'import rankup, importlib.metadata as m, importlib.resources as r
with rankup.worker() as w:
    print(w.rank, w.world_size, m.version("rankup"), rankup.__file__.startswith(__import__("sys").prefix),
          (r.files("rankup") / "py.typed").is_file(), flush=True)'
    assert_status 0
    assert_lines {0,1}" 2 $(rankup --version | cut -d ' ' -f 2) True True"
}

copy_source() {
    unset PYTHONPATH
    mkdir -p source/contrib
    cp -r "$ROOT/contrib/python" source/contrib
}

@test "the Python package installs from a wheel, and it and the full wheel replace each other" {
    copy_source
    pip wheel --quiet --no-deps source/contrib/python
    assert_installs ./rankup-*-py3-none-any.whl
    pip --python env/bin/python install --quiet --force-reinstall "$WHEEL"
    env/bin/rankup env/bin/python -c 'import rankup'
    pip --python env/bin/python install --quiet --force-reinstall ./rankup-*.whl
    env/bin/python -c 'import rankup'
    assert_equal "$(find env -name 'rankup*' ! -type d)" ""
}

@test "the Python package installs from a git URL" {
    copy_source
    git -C source init --quiet
    git -C source add .
    git -C source -c user.name=test -c user.email=test@localhost commit --quiet -m test
    assert_installs "git+file://$PWD/source#subdirectory=contrib/python"
}
