#!/usr/bin/env bats
# The completion of the programs beside rankup itself, whose own is in manuals.bats.

load ../helpers
load shipping

@test "bash completes every option of every program" {
    local name options
    for name in $(program_names); do
        options=$("$name" --help | sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' | sort -u | xargs)
        assert_has "$options" --help
        assert_equal "$(completions "$name --")" "$options"
    done
}

@test "bash completes the values and operands that each program takes" {
    touch train.py
    assert_equal "$(completions 'rankup-torchrun --rdzv_backend ')" "c10d static"
    assert_equal "$(completions 'rankup-torchrun --numa-binding c')" core-complex
    assert_equal "$(completions 'rankup-torchrun --no-')" --no-python
    assert_equal "$(completions 'rankup-torchrun -r 3 --nproc_per_node 2 --stand')" --standalone
    assert_equal "$(completions 'rankup-torchrun --nnodes 2 tr')" train.py
    assert_equal "$(completions 'rankup-check --nccl o')" off
    assert_equal "$(completions 'rankup-status --json tr')" ""
}

@test "bash hands what follows rankup-failover's options to that command's completion" {
    assert_equal "$(completions 'rankup-failover --spare-nodes 2 --m')" --min-nodes
    assert_equal "$(completions 'rankup-failover --spare-nodes 2 engine s')" second
}
