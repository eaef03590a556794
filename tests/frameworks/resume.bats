#!/usr/bin/env bats
# The manual's resume lines, each through a first run, a killed rank and a restart.
# shellcheck disable=SC2154 # launch sets output and stderr

load frameworks

# resume_as_in_manual NAME PROGRAM [ARG]...: runs the line of docs/checkpoints.md for NAME.
resume_as_in_manual() {
    local line
    line=$(sed -n "s/^| $1 | \`\([^\`]*\)\` .*/\1/p" "$ROOT/docs/checkpoints.md")
    assert_has "$line" "python train.py"
    eval "launch srun --mpi=pmix -N${NODES-2} rankup --restarts 1 ${line/train.py/'"${@:2}"'}"
    assert_status 0
}

@test "argparse" {
    mkdir ckpt
    touch struck
    python -c 'import torch; torch.save({"step": torch.tensor(25), "weights": torch.ones(8)}, "ckpt/step-25.pt")'
    resume_as_in_manual argparse "$PROGRAMS/checkpointing.py" rename
    assert_equal "$(head -n 2 events | xargs)" "started 25 saving 30"
}

@test "Hydra" {
    use_layer hydra
    NODES=1 resume_as_in_manual Hydra "$HERE/resume_hydra.py"
    assert_results "n1 went on after step 2"
}

@test "Lightning, beside the last.ckpt of an earlier run" {
    use_layer lightning
    mkdir ckpt
    touch ckpt/last.ckpt
    resume_as_in_manual Lightning "$HERE/resume_lightning.py"
    assert_said 1 "restarting (1 of 1) from ckpt/last-v1.ckpt"
    assert_results {n1,n2}" steps 1 weight 3.5"
}

@test "the Transformers Trainer" {
    use_layer huggingface
    resume_as_in_manual Transformers "$HERE/train_transformers.py" --save_steps 1
    assert_said 1 "restarting (1 of 1) from out/checkpoint-2"
    assert_equal "$(grep -c 'of attempt 1' <<<"$output")" 2
    assert_equal "$(grep -c 'has the weights of one process' <<<"$output")" 2
}
