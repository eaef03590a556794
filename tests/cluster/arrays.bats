#!/usr/bin/env bats
# The elements of a job array can be matched to their files.
# shellcheck disable=SC2016 # engines expand their own variables

load ../helpers

@test "each element of an array has its own placeholders and log folder" {
    local array task element='%{array_job}_%{array_task}'
    mkdir saved-{3,7} && echo weights | tee saved-{3,7}/step-1
    array=$(sbatch --parsable -N1 -n2 --array=3,7 -o %A_%a.out --wrap "srun --mpi=pmix rankup -q --nccl off \
        --report $element.json --log-dir logs --resume 'saved-%{array_task}/*' --env E=$element \
        sh -c 'echo \$E \$0 \$RANKUP_RESUME' $element")
    within 60 queue_is_empty
    for task in 3 7; do
        assert_equal "$(uniq "${array}_$task.out")" "${array}_$task ${array}_$task saved-$task/step-1"
        assert_equal "$(echo logs/*-"${array}_$task")" "logs/$(jq -r .run_id "${array}_$task.json")"
        assert_equal "$(jq -r '.array_job + "_" + .array_task' "${array}_$task.json")" "${array}_$task"
    done
}
