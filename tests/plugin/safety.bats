#!/usr/bin/env bats
# Mistakes of users and admins. After each test, teardown checks sinfo and the daemons' logs.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # tasks expand their own variables; helpers share some

load site

# assert_not_submitted TEXT COMMAND...
assert_not_submitted() {
    local jobs
    jobs=$(squeue --noheader --states=all --format=%i | sort -n | tail -n 1)
    DEADLINE=20 launch "${@:2}"
    assert_status 125
    assert_has "$stderr" "$1"
    assert_equal "$(squeue --noheader --states=all --format=%i | sort -n | tail -n 1)" "$jobs"
}

# Steps and batch jobs that do not ask for rankup run, and hear nothing of it.
assert_others_run() {
    launch srun --quiet --gpus=2 -n2 -N1 echo ran
    assert_lines ran ran
    assert_equal "$stderr" ""
    batch --wrap 'echo ran'
    assert_lines ran
}

@test "the plugin links only libc, and exports only what SPANK looks for" {
    assert_equal "$(readelf -d "$PLUGIN" | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p')" libc.so.6
    assert_equal "$(nm -D --defined-only --format=just-symbols "$PLUGIN" | LC_ALL=C sort | xargs)" \
        "plugin_name plugin_type plugin_version slurm_spank_init slurm_spank_init_post_opt$(
        ) slurm_spank_task_init spank_plugin_version"
    assert_equal "$(nm -D "$PLUGIN" | grep ' U ' | grep -vE '@GLIBC|spank_|slurm_error')" ""
}

@test "bad options are refused before a job exists" {
    local NEED
    for NEED in required optional; do
        plugstack
        assert_not_submitted "--rankup: unknown option '--bnd'; did you mean '--bind'?" \
            srun --rankup='--bnd near' true
        assert_not_submitted "--restarts takes" sbatch --rankup='--restarts many' --wrap true
        assert_not_submitted "never closed" salloc --rankup="--env 'A=1" true
    done
    script job.sh '#SBATCH --rankup=--cpus=1'
    assert_not_submitted "--cpus only goes with --explain" sbatch job.sh
    assert_not_submitted "'python' is not an option" srun --rankup='python train.py' true
    assert_not_submitted "start no job" srun --rankup=--help true
    RANKUP_OPTIONS=--bnd assert_not_submitted "RANKUP_OPTIONS: unknown" srun --rankup true
    assert_not_submitted "longer than" srun --rankup="--env A=$(printf '%070000d' 0)" true
}

@test "odd and long options reach the task as they were written" {
    local value
    for value in '%s%n%99999d' '$(touch made); `touch made`' $'two\nlines\xff' "$(printf '%060000d' 7)"; do
        launch srun --rankup="--env 'A=$value'" printenv A
        assert_equal "$output" "$value"
    done
    batch --rankup="--env 'A=%s%n, b=c'" --wrap 'srun printenv A'
    assert_lines '%s%n, b=c'
    [[ ! -e made ]]
    launch srun --rankup= printenv RANK
    assert_lines 0
}

@test "stale or garbled variables of the plugin fail only their own step" {
    SLURM_RANKUP_JOB="on '" assert_not_submitted "never closed" srun true
    SLURM_RANKUP_STEP_OPTIONS=--bnd RANKUP_INTERNAL_PLUGIN_COMMAND=false launch srun -n2 echo ran
    assert_lines ran ran
    SLURM_RANKUP_STEP_OPTIONS="'" batch --wrap 'echo ran'
    assert_lines ran
    plugstack default=bind
    RANKUP_INTERNAL_PLUGIN_OPTIONS='' RANKUP_INTERNAL_PLUGIN_COMMAND=false \
        launch srun --gpus=1 sh -c 'echo ${RANK-none}'
    assert_lines none
}

@test "a missing rankup fails the steps that ask for it, and no others" {
    local NEED
    for NEED in required optional; do
        plugstack path=/nowhere/rankup default=bind
        launch srun --rankup -N2 echo ran
        assert_equal "$output" ""
        assert_has "$stderr" "cannot run '/nowhere/rankup': No such file or directory; ask the admin"
        ((status != 0))
        assert_others_run
    done
    batch --rankup --wrap 'echo script; srun echo step'
    assert_status 127
    assert_lines script
}

@test "a bad plugstack argument is named to those who ask for rankup, and harms no others" {
    local argument
    for argument in default=always defualt=bind path=rankup --bnd=near "--env='A" \
        "path=/$(printf '%03000d' 0)/"; do
        plugstack default=bind "$argument"
        assert_not_submitted "rankup: plugstack.conf: " srun --rankup true
        assert_others_run
    done
    grep -q "rankup: plugstack.conf: default= takes off or bind, not 'always'" /run/cluster/log/n1
}

@test "an argument that is bad only on the node fails the step, and not the batch script" {
    script job.sh 'touch started' 'until [ -e go ]; do sleep 0.05; done' \
        'SLURM_CONF=$PWD/slurm.conf srun echo ran' 'echo $? >status'
    cp /run/cluster/{slurm,plugstack}.conf .
    plugstack default=always
    SLURM_CONF=$PWD/slurm.conf sbatch --rankup --output=out job.sh
    within 30 test -e started
    touch go
    within 30 test -s status
    assert_equal "$(<status)" 125
    assert_has "$(<out)" "rankup: n1 rank 0: plugstack.conf: default= takes off or bind"
}

@test "plugstack.conf may have Windows line ends and capitals" {
    plugstack $'--env=A=1 DEFAULT=Off\r'
    launch srun --rankup printenv A
    assert_lines 1
}
