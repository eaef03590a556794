#!/usr/bin/env bats
# In a cluster with task/affinity. In two-cores.xml, GPU 0 is next to CPU 1.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # tasks expand their own variables; launch sets stderr
# bats file_tags=affinity

load site

# assert_masks "CPU-OF-RANK-0 CPU-OF-RANK-1" SRUN-OPTION...
assert_masks() {
    launch srun -n2 --gpus-per-node=2 --exclusive "${@:2}" sh -c "$SHOW_BINDING" - --cpu-bind=none
    assert_equal "$(sort <<<"$output" | cut -d ' ' -f 2 | xargs)" "$1"
}

@test "an explicit --cpu-bind is left alone, and Slurm's own masks are not" {
    plugstack default=bind "--topology=$SITE/two-cores.xml" --bind=near
    assert_masks "1 0" --rankup
    assert_masks "1 0" --rankup --cpu-bind=verbose
    assert_masks "1 0" --rankup --hint=multithread
    assert_masks "0 1" --rankup --cpu-bind=mask_cpu:1,2
    assert_masks "0 1" --cpu-bind mask_cpu:1,2
    SLURM_CPU_BIND=mask_cpu:1,2 assert_masks "0 1" --rankup
    assert_masks "1 0" --rankup=--bind=near --cpu-bind=mask_cpu:1,2
}
