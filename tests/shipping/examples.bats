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

@test "these tests cover every sbatch file" {
    assert_equal "$(basename -a "$ROOT"/contrib/examples/*.sbatch | xargs)" "restart.sbatch train.sbatch"
}

@test "train.sbatch trains" {
    submit train.sbatch --steps 5
    within 200 queue_is_empty
    status=$(squeue --noheader --states=all --sort=-i --format=%T | head -n 1)
    collect ./
    assert_status COMPLETED
    assert_said 1 "starting 2 ranks on 2 nodes"
    assert_has "$output" "same weights"
}

has_checkpoint() {
    compgen -G 'checkpoint-*.pt' >/dev/null
}

@test "restart.sbatch resumes after a rank is killed" {
    submit restart.sbatch --steps 100000000
    within 120 has_checkpoint
    kill -KILL "$(marked python | tail -n 1)"
    within 120 grep -q "^resumed from checkpoint-" out
    assert_has "$(<err)" "attempt 0 failed"
    assert_equal "$(jq -r .status report-*.json)" running
}
