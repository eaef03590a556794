#!/usr/bin/env bats
# The recipes of docs/programs.md, on two nodes. ESPnet is real; the others are stand-ins.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; launch sets stderr

load frameworks

STAND_INS=$BATS_TEST_DIRNAME/stand-ins
# Slurm gives out stand-in GPUs, and rankup places the ranks as if they were this machine's.
ON_GPUS=(rankup --topology a100.xml)

# ESPnet imports a package that downloads two NLTK archives unless it finds them. Neither is used.
forestall_downloads() {
    export NLTK_DATA=$PWD/nltk
    mkdir -p nltk/taggers nltk/corpora
    python -m zipfile -c nltk/taggers/averaged_perceptron_tagger.zip tokens
    python -m zipfile -c nltk/corpora/cmudict.zip tokens
}

@test "ESPnet trains a language model to the weights of one process" {
    local task=(--ngpu 0 --multiprocessing_distributed false --token_list tokens --token_type word
        --lm_conf '{unit: 8, nlayers: 1}' --optim sgd --optim_conf '{lr: 0.5}' --max_epoch 2
        --batch_type unsorted --batch_size 8 --num_workers 0 --use_tensorboard false --use_matplotlib false
        '--'{train,valid}'_data_path_and_name_and_type=text,text,text' '--'{train,valid}'_shape_file=text')
    use_layer espnet
    printf '%s\n' '<blank>' '<unk>' a b c '<sos/eos>' >tokens
    printf '%s\n' {a,b}\ {a,c}\ {b,c} | nl -w1 -s' ' >text
    forestall_downloads
    python -m espnet2.bin.lm_train "${task[@]}" --output_dir one
    launch "${SRUN[@]}" rankup --visible-gpus none --unset CUDA_VISIBLE_DEVICES \
        python -m espnet2.bin.lm_train "${task[@]}" --dist_backend gloo --output_dir two
    assert_status 0
    assert_has "$(grep 'training was finished' <<<"$stderr")" "[n1:0/2]"
    assert_has "$stderr" "only loading 4 keys"
    python -c '
import torch
first, one, two = map(torch.load, ["two/1epoch.pth", "one/2epoch.pth", "two/2epoch.pth"])
torch.testing.assert_close(two, one, rtol=0, atol=1e-5)
assert (two["lm.decoder.weight"] - first["lm.decoder.weight"]).abs().max() > 1e-3'
}

SEPARATE=(--resume 'out/epoch_*.pt' python "$STAND_INS/source_separation.py"
    --worker-id '%{rank}' --num-workers '%{world_size}' '--device-id=%{device}')
MODEL=(-- --dataset-dir data --num-speakers 2 --sample-rate 8000 --save-dir out --batch-size 4 '--resume=%{resume}')

@test "a stand-in for torchaudio's source separation: env://, on GPUs" {
    fixture a100
    launch "${SRUN[@]}" --ntasks-per-node=2 --gpus-per-task=1 "${ON_GPUS[@]}" "${SEPARATE[@]}" "${MODEL[@]}"
    assert_results "n1 rank "{"0/4 sum 10 gpu 0","1/4 sum 10 gpu 1"}" epoch 1" \
        "n2 rank "{"2/4 sum 10 gpu 0","3/4 sum 10 gpu 1"}" epoch 1"
}

@test "a stand-in for torchaudio's source separation: file://, on CPUs, from a checkpoint" {
    mkdir out
    echo 9 >out/epoch_9.pt
    echo 10 >out/epoch_10.pt
    launch "${SRUN[@]}" rankup "${SEPARATE[@]}" --sync-protocol "file://$PWD/sync-%{run_id}" "${MODEL[@]}"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" sum 3 gpu none epoch 10"
}

write_pick_configs() {
    local node
    echo '{"run_id": "test", "trainer": {"save_dir": "saved", "sync_batch_norm": false}}' >config.json
    for node in 0 1; do
        jq ".run_id += \"-$node\"" config.json >"config-$node.json"
    done
}

@test "a stand-in for PICK and MASTER: two GPUs a worker, and a folder for each node" {
    fixture a100
    write_pick_configs
    launch "${SRUN[@]}" --ntasks-per-node=2 --gpus-per-node=4 "${ON_GPUS[@]}" --gpus-per-rank auto \
        python "$STAND_INS/pick.py" -c 'config-%{node_rank}.json' \
        --local_rank '%{local_rank}' --local_world_size '%{local_world_size}'
    assert_results "n1 rank 0/4 sum 10 gpus 0,1 made saved/test-0_0101_000000" "n1 rank 1/4 sum 10 gpus 2,3" \
        "n2 rank 2/4 sum 10 gpus 0,1 made saved/test-1_0101_000000" "n2 rank 3/4 sum 10 gpus 2,3"
}

@test "a stand-in for PICK and MASTER: one process" {
    fixture a100
    write_pick_configs
    launch srun --mpi=pmix -n1 --gpus=1 "${ON_GPUS[@]}" python "$STAND_INS/pick.py" -c config.json -dist false
    assert_results "n1 rank 0/1 sum 1 gpus 0 made saved/test_0101_000000"
}

@test "a stand-in for DFormer: 127.0.0.1 on two nodes, and one line for the first run and the next" {
    local line=("${SRUN[@]}" --gpus-per-node=1 "${ON_GPUS[@]}" --loopback --env "PYTHONPATH=$(pwd -P)"
        --resume 'checkpoints/NYUDepthv2_DFormerv2_S_*/epoch-*.pth'
        python "$STAND_INS/dformer.py" --config=local_configs.NYUDepthv2.DFormerv2_S
        '--gpus=%{world_size}' '--local_rank=%{local_rank}' '--continue=%{resume}')
    local later=checkpoints/NYUDepthv2_DFormerv2_S_29990101-000000
    fixture a100
    launch "${line[@]}"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" sum 3 gpu 0 epoch 1"
    mkdir "$later"
    echo 9 >"$later/epoch-9_miou_50.0.pth"
    echo 10 >"$later/epoch-10_miou_60.0.pth"
    launch "${line[@]}"
    assert_results {"n1 rank 0/2","n2 rank 1/2"}" sum 3 gpu 0 epoch 11"
}
