#!/usr/bin/env bats
# Steps and jobs that ask for rankup.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # tasks expand their own variables; launch sets stderr

load site

SHOW_RANK=(sh -c 'echo "${RANK-none}/${WORLD_SIZE-none}"')

@test "srun --rankup alone makes one job, of an unprivileged user" {
    launch srun --rankup -N2 -n4 sh -c 'echo "$RANK/$WORLD_SIZE $MASTER_ADDR $(id -un)"'
    assert_status 0
    assert_lines {0..3}"/4 10.77.0.1 nobody"
    assert_said 1 "starting 4 ranks on 2 nodes"
    launch srun -n2 "${SHOW_RANK[@]}"
    assert_lines none/none none/none
    launch srun --rankup --export=NONE -N2 /bin/sh -c 'echo $RANK'
    assert_lines 0 1
}

@test "srun, sbatch and salloc show both options in --help" {
    local command
    for command in srun sbatch salloc; do
        launch "$command" --help
        assert_has "$output" "--rankup="
        assert_has "$output" "--no-rankup"
    done
}

@test "the command's words arrive whole, and srun's are not taken from them" {
    launch srun --rankup printf '[%s]' '' 'a b' --no-rankup --multi-prog '%s $HOME' '%{rank}'
    assert_lines '[][a b][--no-rankup][--multi-prog][%s $HOME][0]'
    launch srun echo --rankup '%{rank}'
    assert_lines '--rankup %{rank}'
    script ./-dash 'echo ran'
    launch srun --rankup -- -dash
    assert_lines ran
}

@test "the task gets no variable of the plugin's, and srun keeps its name" {
    launch srun --rankup='--env A=1' env
    assert_equal "$(grep -E 'RANKUP_(STEP|OPTIONS|INTERNAL_PLUGIN)|KILL_BAD|^A=' <<<"$output")" A=1
    in_background srun --rankup sh -c 'echo up; exec sleep 600'
    within 30 has_lines 1
    assert_equal "$(<"/proc/$BACKGROUND/comm")" srun
}

@test "options come from the site, RANKUP_OPTIONS, the job and the step, and the last wins" {
    plugstack --env A=site --env=B=site --env C=site --env D=site
    script job.sh "srun --rankup='--env \"D=the step\"' sh -c 'echo \$A \$B \$C \$D'"
    RANKUP_OPTIONS='--env B=variable --env C=variable --env D=variable --' \
        batch --rankup='--env C=job --env D=job' job.sh
    assert_lines "site variable job the step"
}

@test "sbatch --rankup wraps each step, but not the script, and --no-rankup turns it off" {
    script job.sh '#SBATCH --rankup' 'echo script ${RANK-none}' \
        "srun sh -c 'echo plain \$RANK'" \
        "srun --no-rankup /bin/sh -c 'echo off \${RANK-none} \${SLURM_MPI_TYPE-none}'" \
        "srun --export=NONE /bin/sh -c 'echo bare \$RANK'"
    local wanted=("script none" "plain "{0,1} "off none none"{,} "bare "{0,1})
    batch -N2 job.sh
    assert_lines "${wanted[@]}"
    batch -N2 --export=NONE job.sh
    assert_lines "${wanted[@]}"
    script job.sh '#SBATCH --rankup' "srun sh -c 'echo \${RANK-none}'" "srun --rankup printenv RANK"
    batch --no-rankup job.sh
    assert_lines none 0
}

@test "salloc --rankup wraps its steps, but not an interactive one" {
    launch salloc --quiet --rankup -N2 srun "${SHOW_RANK[@]}"
    assert_lines 0/2 1/2
    launch salloc --quiet --rankup -N2 srun --interactive --preserve-env sh -c \
        'echo ${RANK-none} ${SLURM_MPI_TYPE-none} ${SLURM_KILL_BAD_EXIT-none}; srun printenv RANK'
    assert_lines "none none none" 0 1
}

@test "the MPI type of a surrounding step is not taken for the user's wish" {
    launch salloc --quiet -N2 srun --interactive --preserve-env srun --rankup printenv RANK
    assert_lines 0 1
    launch salloc --quiet -N2 srun --mpi=pmi2 -N1 -n1 \
        srun --overlap --rankup -N2 -n2 printenv RANK
    assert_lines 0 1
}

@test "mpirun's daemons are not wrapped in a job that has --rankup" {
    batch --rankup -N2 --wrap "mpirun sh -c 'echo \$OMPI_COMM_WORLD_RANK \${RANK-none}'"
    assert_lines {0,1}" none"
}

@test "a job that a job submits inherits --rankup, unless it has its own" {
    script inner.sh "srun sh -c 'echo \$RANK \${A-none} \${B-none}' >\$1.part; mv \$1.part \$1"
    script job.sh 'sbatch inner.sh same' "sbatch --rankup='--env B=2' inner.sh own"
    batch --rankup='--env A=1' job.sh
    within 60 test -e same -a -e own
    assert_equal "$(cat same own)" $'0 1 none\n0 none 2'
}

@test "a command that is rankup is not wrapped, and gets the options" {
    cp "$SITE/bin/rankup" .
    plugstack path=/nowhere/rankup --env A=site
    launch srun --rankup='--env B=step' -N2 ./rankup --env C=line sh -c 'echo $RANK $A $B $C'
    assert_lines {0,1}" site step line"
    assert_said 1 "starting 2 ranks"
}

@test "an explicit --mpi is respected" {
    launch srun --rankup --mpi=none -n2 sh -c 'echo $RANK/$WORLD_SIZE ${PMIX_RANK-none}'
    assert_lines {0,1}"/2 none"
    SLURM_MPI_TYPE=pmi2 launch srun --rankup -n2 sh -c 'echo $RANK/$WORLD_SIZE $PMI_RANK'
    assert_lines "0/2 0" "1/2 1"
    launch srun --mpi=pmi2 --rankup=--bind-only -n2 sh -c 'echo $PMI_RANK'
    assert_lines 0 1
    launch srun --rankup=--bind-only sh -c 'echo ${PMIX_RANK-none}'
    assert_lines none
}

@test "a failed rank ends the step, unless the user says -K0" {
    local fail='if [ $RANK = 0 ]; then touch failed; exit 3; fi'
    DEADLINE=60 launch srun --rankup -N2 sh -c "$fail; exec sleep 600"
    [[ $status == 143 || $status == 137 ]] || flunk "the status is $status"
    in_background srun --rankup -K0 -N2 sh -c "$fail; until [ -e go ]; do sleep 0.05; done; echo alive"
    within 30 grep -q 'exit code 3' err
    touch go
    finish
    assert_status 3
    assert_lines alive
}

@test "a watched job gets no -K" {
    launch srun -v --rankup true
    assert_has "$stderr" "kill-on-bad-exit"
    launch srun -v --rankup='--restarts 1' true
    assert_status 0
    [[ $stderr != *kill-on-bad-exit* ]] || flunk "-K is on"
}

@test "SLURM_PMIX_TIMEOUT is raised to fit --start-timeout, and never lowered" {
    local show=(sh -c 'echo ${SLURM_PMIX_TIMEOUT-none}')
    launch srun --rankup "${show[@]}"
    assert_lines none
    SLURM_PMIX_TIMEOUT=10 launch srun --rankup "${show[@]}"
    assert_lines 300
    RANKUP_OPTIONS='--start-timeout 20m' launch srun --rankup "${show[@]}"
    assert_lines 1260
    SLURM_PMIX_TIMEOUT=5000 launch srun --rankup='--start-timeout 20m' "${show[@]}"
    assert_lines 5000
}

@test "task prologs, limits and later plugins still apply" {
    add_neighbour
    mkdir tools
    script tools/engine 'echo $RANK $PROLOG $NEIGHBOUR $(ulimit -Sn) $(<version)'
    script prolog 'rankup --version | cut -c1-6 >version' 'echo export PROLOG=ran' \
        'echo export PATH=$PWD/tools:$PATH'
    launch bash -c 'ulimit -Sn 777 && exec srun --rankup --task-prolog=$PWD/prolog engine'
    assert_lines "0 ran ran 777 rankup"
}

@test "the command is found as srun finds it: in the current folder, and after --bcast" {
    script engine 'echo $RANK ${0##*/}'
    launch srun --rankup engine
    assert_lines "0 engine"
    launch srun --rankup -N2 --bcast="$PWD/" ./engine
    assert_status 0
    assert_equal "$(sort <<<"$output" | sed 's/_[0-9.]*_/_/')" $'0 slurm_bcast_n1\n1 slurm_bcast_n2'
    launch srun --rankup -N2 no-such-engine
    assert_refused 127 "cannot run 'no-such-engine'"
}

@test "-n works in a step of one task" {
    launch srun --rankup='-n 2 --env A=1' -c2 sh -c 'echo $RANK $A'
    assert_lines "0 1" "1 1"
}

@test "--multi-prog is wrapped from Slurm 23.11 on, and refused before" {
    printf '%s\n' '0 printenv RANK' '1 rankup --env A=b printenv A' >tasks.conf
    launch srun --rankup -n2 --multi-prog tasks.conf
    if slurm_can_prepend; then
        assert_lines 0 b
    else
        assert_status 125
        assert_has "$stderr" "--multi-prog needs Slurm 23.11"
        assert_equal "$output" ""
    fi
}

@test "--rankup holds for all components of a heterogeneous step" {
    launch_heterogeneous 'has_lines 2' salloc --quiet -N2 -n2 \
        srun --rankup='--env A=1' -n1 -w n1 sh -c 'echo first $RANK $A' : \
        -n1 -w n2 sh -c 'echo second $RANK $A'
    assert_lines "first 0 1" "second 1 1"
}
