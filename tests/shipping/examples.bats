#!/usr/bin/env bats
# The sbatch files of contrib/examples, with one rank a node to spare the machine.
# shellcheck disable=SC2154 # collect sets stderr

load ../helpers

# submit NAME ARG...
submit() {
    cp "$TRAIN" .
    sbatch --ntasks-per-node=1 --gpus-per-node=1 --output=out --error=err \
        "$ROOT/contrib/examples/$1" "${@:2}"
}

await_success() {
    within 200 queue_is_empty
    status=$(squeue --noheader --states=all --sort=-i --format=%T | head -n 1)
    collect ./
    assert_status COMPLETED
}

@test "these tests cover every sbatch file" {
    assert_equal "$(basename -a "$ROOT"/contrib/examples/*.sbatch | xargs)" "restart.sbatch train.sbatch"
}

@test "train.sbatch trains" {
    submit train.sbatch --steps 5
    await_success
    assert_said 1 "starting 2 ranks on 2 nodes"
    assert_has "$output" "same weights"
}

has_checkpoint() {
    compgen -G 'checkpoint-*.pt' >/dev/null
}

@test "restart.sbatch resumes after a rank is killed" {
    submit restart.sbatch --steps 1000 --every 1
    within 120 has_checkpoint
    kill -KILL "$(marked python | tail -n 1)"
    await_success
    assert_has "$output" "same weights"
    assert_equal "$(jq -r '"\(.status) \(.attempts | length)"' report-*.json)" "ok 2"
}
