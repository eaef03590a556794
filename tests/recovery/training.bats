#!/usr/bin/env bats
# Real training gets over lost nodes and ranks. It needs seven nodes, and root.
# shellcheck disable=SC2016,SC2154 # eval expands the variables; launch sets stderr

load ../helpers
load recovery

SURVIVOR=(--resume 'step-*' python "$PROGRAMS/survivor.py" '--continue=%{resume}')

# Sets WEIGHTS.
train_undisturbed() {
    launch srun --mpi=pmix -N2 "${RANKUP[@]}" "${SURVIVOR[@]}" "$@"
    assert_status 0
    WEIGHTS=$output
    assert_equal "${#WEIGHTS}" 64
    rm step-*
}

count_ready_standbys() {
    marked python | sed 's|.*|/proc/&/oom_score_adj|' | xargs -r grep -lsx 1000 | sed 's/oom.*/wchan/' |
        xargs -r grep -ls unix_stream | wc -l
}

@test "training loses a node in each of five ways" {
    local attempt=0 way
    train_undisturbed
    submit 7 --ntasks-per-node 1 -- --spare-nodes 5 "${SRUN[@]}" "${RANKUP[@]}" "${SURVIVOR[@]}" --waits 5
    for way in kill cut power blackhole down; do
        await_attempt "$attempt" 2
        lose "$way" "$(<"up.$attempt.$((attempt % 2))")"
        attempt=$((attempt + 1))
    done
    finish_job
    assert_status 0
    assert_equal "$output" "$WEIGHTS"
    assert_report '[.attempts[].resume]' '[null,"step-2","step-5","step-8","step-11","step-14"]'
    assert_report '[.dropped_nodes[].host]' "$(jq -cR . lost | jq -cs .)"
}

@test "the tutorial's commands give the output that it shows" {
    echo n3 >lost
    DEADLINE=580 launch python "$PROGRAMS/follow_tutorial.py"
    assert_status 0
    assert_equal "$(jq -r .status run.json)" ok
}

# A standby gets no CPU that others want, so nothing else may run.
# bats test_tags=alone
@test "training is restarted three times from standbys" {
    local attempt
    train_undisturbed --ddp
    in_background srun --mpi=pmix -N2 "${RANKUP[@]}" --restarts 3 --standby "${SURVIVOR[@]}" --ddp --waits 3
    for attempt in 0 1 2; do
        await_attempt "$attempt" 2
        within 200 eval '(($(count_ready_standbys) == 2))'
        kill -KILL "$(<"pid.$((attempt % 2))")"
    done
    finish
    assert_status 0
    assert_equal "$output" "$WEIGHTS"
    assert_said 0 standby
    assert_equal "$(grep -c "was a standby" <<<"$stderr")" 2
    assert_report '[.attempts[].resume]' '[null,"step-2","step-5","step-8"]'
}
