# shellcheck shell=bash
# The tests of the frameworks. Sourced by ./dev.

SUITES+=(frameworks)

# What ESPnet's trainer imports. All of its requirements would take minutes to install.
# typeguard 4.8 finds a wrong annotation in ESPnet's collate function, which ends its training.
readonly ESPNET_IMPORTS=(packaging configargparse 'typeguard<4.8' humanfriendly scipy librosa
    lazy_loader PyYAML soundfile cffi pycparser h5py kaldiio torch_complex torchaudio g2p_en
    'inflect<6' nltk regex tqdm click joblib jamo jaconv sentencepiece espnet_tts_frontend unidecode
    numba llvmlite)

# Each framework has a layer of its own, since they, and rankup, act on what else is installed.
# Byte code is left to the first import, which needs a small part of it.
need_frameworks() {
    local background
    {
        need_python_layer deepspeed --no-compile 'deepspeed~=0.20.3'
        need_python_layer espnet --no-compile --no-deps espnet==202511 "${ESPNET_IMPORTS[@]}"
    } &
    background=$!
    need_python_layer lightning --no-compile 'lightning~=2.6.6'
    need_python_layer huggingface --no-compile 'accelerate~=1.16.0' 'transformers~=5.27.1'
    need_python_layer hydra --no-compile 'hydra-core~=1.3.2'
    need_python_layer jax --no-compile 'jax~=0.10.2'
    need_python_layer mpi4py --no-compile 'mpi4py~=4.1.2'
    wait "$background"
}

# Lightning sits out the TERM that ends a requeued job, so KillWait is short.
run_frameworks() {
    BATS_TEST_TIMEOUT=300 "$ROOT/tests/throwaway-cluster" --nodes 2 --cpus 8 --gpus 4 \
        --conf KillWait=1 bats --tap --timing "$ROOT/tests/frameworks"
}

suite_frameworks() {
    need_frameworks
    record frameworks run_frameworks
}
