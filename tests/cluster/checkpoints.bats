#!/usr/bin/env bats
# Time limits, preemption and suspension on real Slurm.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

# submit NAME SBATCH-OPTION...: a job that saves on either warning, behind a wrapper. Prints its id.
submit() {
    printf '%s\n' 'trap "sleep 1; echo whole >$1-step-1; exit" USR1 TERM' 'touch "$1.up.$RANK"' \
        'while :; do sleep 0.1; done' >engine.sh
    sbatch --parsable -o "$1.out" --open-mode=append "${@:2}" --wrap "srun --mpi=pmix rankup --nccl off \
        --requeue-on ${WARNINGS-USR1,TERM} --report $1.json --resume '$1-step-*' sh -c 'sh engine.sh $1; :' c=%{resume}"
    within 60 test -e "$1.up.0"
}

is_final() {
    [[ $(jq .final "$1.json") == true ]]
}

# ended NAME JSON TEXT: its report has that status, cause and warning, and its output that text.
ended() {
    within 90 is_final "$1"
    assert_equal "$(jq -c '[.status, .ended_by, .warned_by]' "$1.json")" "$2"
    within 30 grep -qF -- "$3" "$1.out" || { cat "$1.out" && false; }
}

@test "a time limit, its warning, a cancellation and a warning of only the batch script are told apart" {
    local limit warned cancelled batch
    limit=$(submit limit --time=10)
    warned=$(submit warned --time=10 --signal=USR1@180)
    # Slurm looks at both every 30 s.
    scontrol update JobId="$limit" EndTime=now+1
    scontrol update JobId="$warned" TimeLimit=3
    cancelled=$(submit cancelled)
    scancel "$cancelled"
    ended cancelled '["cancelled","cancellation",null]' "the job is not requeued"
    has_restarts "$cancelled" 0
    batch=$(submit batch)
    scancel --batch --signal=USR1 "$batch"
    ended batch '["cancelled","signal",null]' "the batch script has died of SIGUSR1"
    ended limit '["cancelled","time_limit",null]' "#SBATCH --signal=USR1@180"
    ended warned '["requeued","time_limit",10]' "requeueing the job"
    within 60 has_restarts "$warned" 1
    [[ -s warned-step-1 && $(<warned.out) != *"no new checkpoint"* ]]
}

# It runs in a cluster of its own.
preempt_all() {
    local job jobs=()
    jobs+=("$(submit grace -p grace -w n1 --exclusive)")
    jobs+=("$(WARNINGS=USR1 submit unlisted -p grace -w n2 --exclusive)")
    jobs+=("$(submit sudden -p sudden -w n3 --exclusive)")
    srun -p high -N3 --exclusive true
    for job in "${jobs[@]}"; do scontrol show job "$job" | grep -o 'Restarts=[0-9]*'; done
    scancel "${jobs[@]}"
}

@test "a preempted job saves in its grace time and is requeued, and the report says why" {
    export -f preempt_all submit within flunk
    launch "$ROOT/tests/throwaway-cluster" --nodes 3 --conf PreemptType=preempt/partition_prio \
        --conf PreemptMode=REQUEUE --conf 'PartitionName=grace Nodes=ALL PriorityTier=1 GraceTime=300' \
        --conf 'PartitionName=sudden Nodes=ALL PriorityTier=1' \
        --conf 'PartitionName=high Nodes=ALL PriorityTier=9' bash -c preempt_all
    assert_equal "${lines[0]} ${lines[2]}" "Restarts=1 Restarts=1"
    ended grace '["requeued","preemption",15]' "requeueing the job"
    ended unlisted '["cancelled","preemption",null]' "give --requeue-on USR1,TERM"
    ended sudden '["cancelled","preemption",null]' "has requeued it itself"
    [[ -s grace-step-1 && -s unlisted-step-1 && -s sudden-step-1 ]]
}

# bats test_tags=torch
@test "training loses no checkpoint to a killed bystander, a warning or a preemption" {
    DEADLINE=290 launch python "$PROGRAMS/checkpoint_campaign.py" --runs 3
    assert_status 0
    assert_has "$output" "3 runs"
}

# bats test_tags=torch
@test "training loses one checkpoint at most to a killed writer, and none to a suspension" {
    DEADLINE=290 launch python "$PROGRAMS/checkpoint_campaign.py" --first 3 --runs 2
    assert_status 0
    assert_has "$output" "2 runs"
}
