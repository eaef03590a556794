"""What one process shows."""

import json
import logging
import os
import random
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch

import rankup
from rankup._identity import Identity, choose_devices, read_identity

RANK_3_OF_4 = {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}


@pytest.fixture
def as_rank_3(monkeypatch):
    for name, value in RANK_3_OF_4.items():
        monkeypatch.setenv(name, value)


def draw(**options):
    with rankup.worker(backend="none", **options):
        return random.random(), numpy.random.rand(), torch.rand(1).item()


def test_plain_python_is_one_rank_without_a_group():
    with rankup.worker() as w:
        assert (w.rank, w.world_size, w.is_main, w.is_local_main) == (0, 1, True, True)
        assert (w.device, w.devices, w.backend) == (torch.device("cpu"), (), None)
        assert (w.seed, w.resume, w.nccl_id) == (None, None, None)
        assert not torch.distributed.is_initialized()
        w.heartbeat()


def test_a_second_worker_leaves_the_first_alone():
    with rankup.worker(), pytest.raises(rankup.Error, match="in use already"), rankup.worker():
        pass


def test_a_seed_reaches_all_three_generators(monkeypatch, as_rank_3):
    seven = draw(seed=7)
    assert draw(seed=7) == seven
    assert all(a != b for a, b in zip(draw(seed=8), seven, strict=True))
    assert draw(seed=4, seed_per_rank=True) == seven
    monkeypatch.setenv("RANKUP_SEED", "7")
    assert draw() == seven
    assert draw(seed=0) != seven
    draw(seed=2**63 - 1, seed_per_rank=True)


@pytest.mark.parametrize(
    ("mode", "flags"),
    [
        ("off", (False, False, False)),
        ("deterministic", (True, True, False)),
        (" Benchmark", (True, False, True)),
        ("on", (True, False, False)),
    ],
)
def test_cudnn(mode, flags):
    cudnn = torch.backends.cudnn
    for options in ({"cudnn": mode}, {}):
        with rankup.worker(**options):
            assert (cudnn.enabled, cudnn.deterministic, cudnn.benchmark) == flags


@pytest.mark.parametrize("on", [True, False])
def test_tf32_and_anomaly_detection(on):
    with rankup.worker(tf32=on, detect_anomaly=on, amp=not on) as w:
        assert torch.backends.cuda.matmul.allow_tf32 is torch.backends.cudnn.allow_tf32 is on
        assert torch.is_anomaly_enabled() is on
        assert w.amp is not on


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"tf32": True, "amp": True}, ValueError, "use one"),
        ({"cudnn": "fast"}, ValueError, "choose one of 'on'"),
        ({"cudnn": False}, ValueError, "choose one of 'on'"),
        ({"backend": "mpi"}, ValueError, "choose one of 'auto'"),
        ({"log_level": "loud"}, ValueError, "log_level is 'loud'"),
        ({"seed": -1}, ValueError, "whole number"),
        ({"seed": 1.5}, ValueError, "whole number"),
        ({"timeout": 0}, ValueError, "positive"),
        ({"require_gpus": True}, rankup.Error, "rank 0: GPUs are required"),
        ({"backend": "nccl"}, rankup.Error, "needs a GPU"),
    ],
)
def test_refusals(options, kind, text):
    with pytest.raises(kind, match=text), rankup.worker(**options):
        pytest.fail("the block ran")


@pytest.mark.parametrize(
    ("env", "text"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4"}, "each task would train alone"),
        ({"RANK": "0"}, "WORLD_SIZE is not set"),
        ({"RANK": "0", "WORLD_SIZE": "2"}, "LOCAL_RANK is not set"),
        ({**RANK_3_OF_4, "RANK": "4"}, "RANK is '4', and must be a number from 0 to 3"),
        ({**RANK_3_OF_4, "RANKUP_LOCAL_RANK": "1", "RANKUP_DEVICES": "x"}, "list of indexes"),
    ],
)
def test_bad_variables(env, text):
    with pytest.raises(rankup.Error, match=text):
        read_identity(env)


def test_the_plan_counts_only_for_rankups_own_worker():
    own = read_identity(
        {**RANK_3_OF_4, "LOCAL_RANK": "0", "RANKUP_LOCAL_RANK": "1", "RANKUP_DEVICES": "0"}
    )
    assert (own.local_rank, choose_devices(own, 1, True)) == (1, (0,))
    torchruns = read_identity({**RANK_3_OF_4, "RANKUP_LOCAL_RANK": "0", "RANKUP_DEVICES": "0,1"})
    assert (torchruns.local_rank, choose_devices(torchruns, 2, True)) == (1, (1,))


def test_too_few_gpus_fail_on_every_rank():
    for local_rank in range(4):
        with pytest.raises(rankup.Error, match="4 ranks and only 2 GPU"):
            choose_devices(Identity(local_rank=local_rank, local_world_size=4), 2, False)
    with pytest.raises(rankup.Error, match="planned GPU 3, but PyTorch can use 0"):
        choose_devices(Identity(planned_devices=(2, 3)), 0, False)


def log_at_each_level(capsys):
    chatty = logging.getLogger("chatty")
    chatty.setLevel(logging.INFO)
    with rankup.worker(backend="none", log_level="debug"):
        logging.debug("fine")
        chatty.info("news")
        logging.error("bad")
    return re.sub(r"\] [-\d]+ [\d:,]+", "]", capsys.readouterr().err).splitlines()


def test_rank_0_logs_at_the_chosen_level_and_keeps_log_files(capsys):
    logging.getLogger().addHandler(logging.StreamHandler())
    logging.getLogger().addHandler(logging.FileHandler("log"))
    prefix = f"[{socket.gethostname()}:0/1]"
    assert log_at_each_level(capsys) == [
        f"{prefix} {line}" for line in ("DEBUG fine", "INFO news", "ERROR bad")
    ]
    assert Path("log").read_text() == "fine\nnews\nbad\n"


def test_other_ranks_log_only_errors(capsys, as_rank_3):
    assert log_at_each_level(capsys) == [f"[{socket.gethostname()}:3/4] ERROR bad"]


def test_heartbeat(monkeypatch):
    Path("beat").touch()
    os.utime("beat", (0, 0))
    monkeypatch.setenv("RANKUP_HEARTBEAT_FILE", "beat")
    with rankup.worker() as w:
        w.heartbeat()
    assert Path("beat").stat().st_mtime > 0
    Path("beat").unlink()
    with pytest.raises(rankup.Error, match="cannot touch RANKUP_HEARTBEAT_FILE"):
        w.heartbeat()


def test_torchrun_can_read_the_error_file_and_a_recovery_removes_it(monkeypatch):
    from torch.distributed.elastic.multiprocessing.errors import ProcessFailure

    monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", "error.json")
    with pytest.raises(OSError), rankup.worker():
        raise OSError("no file caf\udce9")
    failure = ProcessFailure(local_rank=0, pid=1, exitcode=1, error_file="error.json")
    assert failure.message["message"] == "OSError: no file caf\\udce9"
    assert "raise OSError" in failure.message["extraInfo"]["py_callstack"]
    assert "_worker.py" not in failure.message["extraInfo"]["py_callstack"]
    assert failure.timestamp > 0
    with pytest.raises(SystemExit), rankup.worker():
        sys.exit(75)
    assert not Path("error.json").exists()


def test_a_missing_rank_0_is_named_at_the_deadline(monkeypatch, as_rank_3):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
        monkeypatch.setenv("MASTER_PORT", str(reserved.getsockname()[1]))
        with (
            pytest.raises(rankup.Error, match="rank 3: rank 0 has not opened its store"),
            rankup.worker(timeout=0.2),
        ):
            pass


def test_a_rank_that_chooses_another_backend_says_so(monkeypatch, as_rank_3):
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    store.set("rankup/1/backend", "nccl")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(store.port))
    with pytest.raises(rankup.Error, match="chooses gloo and another nccl"), rankup.worker():
        pass


def test_an_exception_after_the_block_is_recorded_too(launch, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_ERROR_FILE", "error.json")
    done = launch("python -S", "import rankup\nwith rankup.worker(): pass\n{}['late']")
    assert done.returncode == 1
    assert done.stderr.count("KeyError: 'late'") == 1
    assert json.loads(Path("error.json").read_text())["message"]["message"] == "KeyError: 'late'"


@pytest.mark.parametrize(
    ("obstacle", "failure"),
    [
        ("threading.Thread(target=time.sleep, args=[600]).start()", "1 / 0"),
        ("threading.Thread(target=time.sleep, args=[600]).start()", "sys.exit('no data')"),
        ("atexit.register(time.sleep, 600)", "1 / 0"),
        # As the destructor of a C++ library might, after the interpreter has ended.
        ("libc = ctypes.CDLL(None); libc.on_exit(libc.pause, None)", "1 / 0"),
    ],
)
def test_a_failed_process_ends_whatever_holds_it(launch, obstacle, failure):
    script = f"""
        import atexit, ctypes, rankup, sys, threading, time
        {obstacle}
        with rankup.worker(exit_timeout=0.3):
            {failure}
    """
    done = launch("python -S", script)
    assert done.returncode not in (0, 124)
    assert "ZeroDivisionError" in done.stderr or "no data" in done.stderr


def test_the_installed_package_is_typed_and_needs_nothing(launch, monkeypatch):
    shutil.copytree(Path(__file__).parents[1], "source")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", "site", "./source"], check=True)
    assert Path("site/rankup/py.typed").exists()
    monkeypatch.setenv("PYTHONPATH", "site")
    script = """
        import importlib.metadata, rankup
        with rankup.worker(seed=1) as w:
            print("rankup", importlib.metadata.version("rankup"))
        with rankup.worker(cudnn="off"):
            pass
    """
    done = launch("python -S", script)
    assert done.stdout == subprocess.check_output(["rankup", "--version"], text=True)
    assert "need PyTorch" in done.stderr
