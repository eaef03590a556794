# Shared by the plugin's tests. They run as root in a throw-away cluster, and their jobs as nobody.
# shellcheck disable=SC2034,SC2154 # the tests use these variables; launch sets output

load ../helpers

# In the cluster's own /run, since nobody may be unable to read the checkout.
SITE=/run/site
PLUGIN=$SITE/spank_rankup.so

setup_file() {
    [[ ! -d $SITE ]] || return 0
    mkdir -p "$SITE/bin" "$SITE/as-nobody"
    cp "$RANKUP_BUILD/rankup" "$SITE/bin"
    cp "$RANKUP_BUILD/plugin/spank_rankup.so" "$SITE"
    cd "$SITE" || return
    fixture two-cores
    gcc -shared -fPIC -o neighbour.so "$ROOT/tests/plugin/neighbour.c"
    local command
    for command in srun sbatch salloc; do
        # shellcheck disable=SC2016 # the wrapper expands it
        printf '#!/bin/sh\n[ "$(id -u)" != 0 ] || exec %s "$0" "$@"\nexec %s "$@"\n' \
            "setpriv --reuid=nobody --regid=nogroup --init-groups" "$(type -P "$command")" \
            >"as-nobody/$command"
    done
    chmod -R a+rX "$SITE"
    chmod a+x as-nobody/*
}

eval "common_$(declare -f setup)"
eval "common_$(declare -f teardown)"

setup() {
    common_setup
    umask 022
    cd "$(mktemp -d "$SITE/home.XXXXXX")" || return
    chown nobody . && chmod 755 .
    export HOME=$PWD TMPDIR=$PWD PATH=$SITE/as-nobody:$SITE/bin:/usr/bin:/bin:/usr/sbin:/sbin
    plugstack default=off
}

# No test may leave a node drained or down, or make slurmstepd crash.
teardown() {
    common_teardown || return
    within 20 all_nodes_idle || { sinfo --list-reasons && return 1; }
    ! grep -iE 'segmentation|signal (6|11)|core dump|drain' /run/cluster/log/*
}

all_nodes_idle() {
    [[ $(sinfo --noheader --format=%T) == idle ]]
}

# plugstack [ARGUMENT]...: Slurm reads the file anew for each command and step.
plugstack() {
    echo "${NEED:-required} $PLUGIN path=$SITE/bin/rankup $*" >/run/cluster/plugstack.conf
}

add_neighbour() {
    echo "required $SITE/neighbour.so" >>/run/cluster/plugstack.conf
}

# script NAME LINE...
script() {
    printf '%s\n' '#!/bin/bash' "${@:2}" >"$1"
    chmod 755 "$1"
}

job_has_ended() {
    [[ -z $(squeue --noheader --jobs="$1") ]]
}

# batch SBATCH-ARGUMENT...: like launch. sbatch --wait looks only every few seconds.
batch() {
    local job
    job=$(sbatch --parsable --output=job.out --error=job.err "$@")
    within 120 job_has_ended "$job"
    status=$(scontrol show job "$job" | sed -n 's/.* ExitCode=\([0-9]*\):.*/\1/p')
    collect job.
}

slurm_can_prepend() {
    grep -q spank_prepend_task_argv /usr/include/slurm/spank.h
}
