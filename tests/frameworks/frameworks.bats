#!/usr/bin/env bats
# Real frameworks run ordinary programs on two nodes. programs/task.py says why the weight is 3.5.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; launch sets stderr

load frameworks

@test "PyTorch: DDP, FSDP on a DeviceMesh, and subgroups" {
    local trained="ddp 3.5 fsdp 3.5 shard 1"
    launch "${SRUN[@]}" --ntasks-per-node=2 rankup python "$HERE/train_pytorch.py"
    assert_results "n1 rank 0/4 $trained node 1 across 2" "n1 rank 1/4 $trained node 1 across 4" \
        "n2 rank 2/4 $trained node 5 across 2" "n2 rank 3/4 $trained node 5 across 4"
}

# assert_lightning TEXT: ranks 0 and 1 on n1, and 2 and 3 on n2, end with TEXT and the right weight.
assert_lightning() {
    assert_results "n1 rank "{"0/4 local 0","1/4 local 1"}" node 0 $1 weight 3.5" \
        "n2 rank "{"2/4 local 0","3/4 local 1"}" node 1 $1 weight 3.5"
}

@test "Lightning: srun -n4, which Lightning alone refuses" {
    use_layer lightning
    # Two tasks fill a node. Otherwise Slurm would put three on the first.
    launch "${SRUN[@]}" -n4 --cpus-per-task=4 rankup python "$HERE/train_lightning.py"
    assert_lightning "TorchElasticEnvironment steps 3"
}

has_said() {
    [[ $(grep -sc "^result: .*$2" job.out) == "$1" ]]
}

@test "Lightning: with --ntasks-per-node, SIGUSR1 makes it save, requeue and go on" {
    local job
    use_layer lightning
    job=$(sbatch --parsable -N2 --ntasks-per-node=2 --requeue --open-mode=append -o job.out \
        --wrap "srun --mpi=pmix -K rankup python ${HERE@Q}/train_lightning.py --stall")
    within 200 has_said 4 stalls || { cat job.out && false; }
    scancel --signal=USR1 "$job"
    release_requeued "$job" || { cat job.out && false; }
    within 200 queue_is_empty || :
    cat job.out
    assert_has "$(scontrol show job "$job")" "Restarts=1 BatchFlag=1 Reboot=0 ExitCode=0:0"
    [[ -f hpc_ckpt_1.ckpt ]]
    status=0 output=$(grep -v stalls job.out)
    assert_lightning "SLURMEnvironment steps 1"
}

use_accelerate() {
    use_layer huggingface
    export HF_HOME=$PWD
    mkdir accelerate
    printf '%s\n' 'compute_environment: LOCAL_MACHINE' 'distributed_type: MULTI_GPU' \
        'mixed_precision: bf16' >accelerate/default_config.yaml
}

@test "Accelerate, whose YAML is not read" {
    use_accelerate
    launch "${SRUN[@]}" rankup --visible-gpus none python "$HERE/train_accelerate.py"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" precision no weight 3.5"
}

@test "accelerate launch keeps its YAML, with one task a node" {
    use_accelerate
    launch "${SRUN[@]}" rankup --visible-gpus none accelerate launch \
        --num_processes 2 --num_machines '%{nodes}' --machine_rank '%{node_rank}' \
        --main_process_ip '%{master_addr}' --main_process_port '%{master_port}' "$HERE/train_accelerate.py"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" precision bf16 weight 3.5"
}

@test "the Transformers Trainer" {
    use_layer huggingface
    launch "${SRUN[@]}" rankup python "$HERE/train_transformers.py"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" has the weights of one process"
    [[ -f out/checkpoint-3/model.safetensors ]]
}

@test "DeepSpeed" {
    use_layer deepspeed
    TRITON_CACHE_DIR=$PWD launch "${SRUN[@]}" rankup python "$HERE/train_deepspeed.py" --local_rank '%{local_rank}'
    assert_results "n1 rank 0/2 local 0/1 node 0/2 weight 3.5" "n2 rank 1/2 local 0/1 node 1/2 weight 3.5"
}

@test "JAX: a node's only task gets all of its GPUs, and the site's web proxy is passed by" {
    use_layer jax
    export http_proxy=http://127.0.0.1:9 https_proxy=http://127.0.0.1:9 no_proxy=localhost,n1,n2
    fixture two-cores
    launch "${SRUN[@]}" --gpus-per-node=2 rankup --topology two-cores.xml --gpus-per-rank auto \
        python "$HERE/train_jax.py"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" gpus 0,1 weight 3.5"
}

@test "JAX: the ranks of -n are one world, though Slurm says that there is one task" {
    use_layer jax
    fixture two-cores
    launch srun --mpi=pmix -n1 --gpus=2 rankup -n 2 --topology two-cores.xml python "$HERE/train_jax.py"
    assert_results "n1 rank "{"0/2 gpus 0","1/2 gpus 1"}" weight 3.5"
}

@test "JAX: a job that an engine of -n submits does not inherit its rank" {
    local show='echo ${OMPI_MCA_orte_hnp_uri+mpirun} ${OMPI_COMM_WORLD_RANK-none}'
    launch rankup -n 1 sh -c "$show; srun --mpi=pmix -N2 rankup sh -c '$show'"
    assert_lines "mpirun 0" none none
}

@test "mpi4py beside PyTorch" {
    use_layer mpi4py
    use_ring_fences
    launch "${SRUN[@]}" rankup python "$HERE/train_mpi4py.py"
    assert_results "n1 mpi 0/2 sum 3 torch 0/2 weight 3.5" "n2 mpi 1/2 sum 3 torch 1/2 weight 3.5"
}
