# For tests that lose nodes of the throw-away cluster. They run as root.
# shellcheck disable=SC2016,SC2034,SC2154 # eval expands its own variables, and the tests use these

LOSE=$ROOT/tests/lose-node
RANKUP=(rankup -q --nccl off --link-timeout 5s --report r.json)
SRUN=(srun --mpi=pmix)

teardown() {
    local node
    scancel --quiet --signal=KILL --full --partition=all || :
    [[ ! -e lost ]] || sort -u lost | while read -r node; do "$LOSE" back "$node"; done
    within 90 eval '[[ $(sinfo --noheader --format=%t) == idle ]]'
}

# lose WAY NODE
lose() {
    echo "$2" >>lost
    "$LOSE" "$@"
}

# submit NODES [SBATCH-OPTION]... -- WORD...: a job of rankup-failover with these words. Sets JOB.
submit() {
    local options=(--nodes "$1")
    shift
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    printf '#!/bin/bash\n#SBATCH --ntasks-per-node=2 --no-kill\nrankup-failover %s\necho $? >status\n' \
        "$(printf '%q ' "${@:2}")" >job.sh
    JOB=$(sbatch --parsable --output out --error err --open-mode append "${options[@]}" job.sh)
}

finish_job() {
    within "${DEADLINE:-120}" test -s status || { cat out err && return 1; }
    within 60 eval '! job_is "$JOB" RUNNING'
    status=$(<status)
    collect ./
}

# await_attempt NUMBER RANKS: for engines that write their host to up.ATTEMPT.RANK.
await_attempt() {
    within "${DEADLINE:-120}" eval "((\$(cat up.$1.* 2>/dev/null | wc -l) == $2))" || { cat out err && return 1; }
}

hosts_of_attempt() {
    sort -u "up.$1".* | xargs
}
