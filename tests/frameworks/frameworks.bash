# Shared by the tests of this folder.
# shellcheck disable=SC2034,SC2154 # the tests use these variables; launch sets output

load ../helpers

HERE=$BATS_TEST_DIRNAME/programs
# With PROBED=1 every job is watched, and a false verdict of a stall would fail its test.
SRUN=(${PROBED:+env RANKUP_OPTIONS=--stall-timeout=30s} srun --mpi=pmix -K -N2)

# use_layer NAME: activates an environment that scripts/frameworks.sh has made.
use_layer() {
    export VIRTUAL_ENV=$ROOT/.venv/layers/$1
    export PATH=$VIRTUAL_ENV/bin:$PATH
    # The layers are installed without byte code.
    unset PYTHONDONTWRITEBYTECODE
    [[ -f $VIRTUAL_ENV/installed ]] || flunk "there is no $1; './dev test frameworks' installs it"
}

# assert_results LINE...: the job succeeded, and these are the lines of task.py's say, in any order.
assert_results() {
    assert_status 0
    output=$(sed -n 's/^result: //p' <<<"$output") assert_lines "$@"
}
