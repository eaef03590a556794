"""Real jobs, under rankup and under torchrun."""

import json
import re
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "worker.py"
# What PyTorch logs, at TORCH_DISTRIBUTED_DEBUG=DETAIL, for each try. It sleeps between two.
ATTEMPT = "is attempting to connect"


def test_the_example_trains_under_torchrun(launch):
    done = launch("torchrun --nproc-per-node 2 --standalone", EXAMPLE.read_text())
    assert done.returncode == 0
    assert len(re.findall(r"^\[\S+:0/2\] .* INFO step 100 on cpu: loss 0.0000", done.stderr, re.M))
    assert ":1/2]" not in done.stderr


def test_rankups_seed_checkpoint_and_id_arrive(launch):
    Path("run-1.pt").write_text("weights")
    script = """
        import os, rankup
        with rankup.worker(seed_per_rank=True) as w:
            assert w.nccl_id.hex() == os.environ["RANKUP_NCCL_ID"] and len(w.nccl_id) == 128
            os.write(1, f"{w.rank}/{w.world_size} {w.is_main} {w.seed} {w.resume.name}\\n".encode())
    """
    done = launch("rankup -n 2 --nccl on --seed 40 --resume run-*.pt python -S", script)
    assert sorted(done.stdout.splitlines()) == ["0/2 True 40 run-1.pt", "1/2 False 41 run-1.pt"]


@pytest.mark.parametrize("store", ["engine", "rankup"])
def test_a_late_rank_0_causes_no_back_off(launch, monkeypatch, store):
    """The same job then starts a group in the usual way, to show that a back-off would be seen."""
    monkeypatch.setenv("TORCH_CPP_LOG_LEVEL", "INFO")
    monkeypatch.setenv("TORCH_DISTRIBUTED_DEBUG", "DETAIL")
    script = f"""
        import contextlib, os, pathlib, time, rankup
        import torch, torch.distributed as dist, torch.distributed.nn

        def log_to(name):
            if os.environ["RANK"] == "1":
                os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), 2)

        def hold_rank_0(name, attempts):
            path = pathlib.Path(name)
            while os.environ["RANK"] == "0" and not (
                path.exists() and path.read_text().count("{ATTEMPT}") >= attempts
            ):
                time.sleep(0.01)

        def threads():
            return [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]

        log_to("ours.log")
        hold_rank_0("ours.log", 0)
        time.sleep(0.5 if os.environ["RANK"] == "0" else 0)
        with contextlib.suppress(ZeroDivisionError), rankup.worker():
            1 / 0
        for _ in range(2):
            with rankup.worker() as w:
                number = torch.tensor(w.rank + 1)
                dist.all_reduce(number)
                assert (number, dist.get_backend()) == (3, "gloo")
                assert any("gloo" in name for name in threads())
            assert not dist.is_initialized() and not any("gloo" in name for name in threads())

        log_to("usual.log")
        hold_rank_0("usual.log", 2)
        os.environ["MASTER_PORT"] = str(int(os.environ["MASTER_PORT"]) + 1)
        os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "False"
        dist.init_process_group("gloo")
        dist.barrier()
        dist.destroy_process_group()
    """
    done = launch(f"rankup -n 2 --store {store} python", script)
    assert done.returncode == 0
    assert Path("usual.log").read_text().count(ATTEMPT) > 1
    assert Path("ours.log").read_text().count(ATTEMPT) == 1
    assert not re.search(r"^\[[WE]\d", done.stderr, re.M)


def test_the_rank_that_raised_is_the_verdict_though_it_is_slow_to_end(launch):
    script = """
        import atexit, time, rankup, torch.distributed as dist
        with rankup.worker(exit_timeout=2, timeout=60) as w:
            if w.rank == 1:
                atexit.register(time.sleep, 600)
                raise ValueError("a bad batch")
            dist.barrier()
    """
    done = launch("rankup -n 2 --grace 1 --report report.json python", script)
    assert done.returncode not in (0, 124)
    assert json.loads(Path("report.json").read_text())["first_failure"]["rank"] == 1
    assert re.search(r"^rankup: .*ValueError: a bad batch", done.stderr, re.M)


def test_a_hang_shows_the_odd_ranks_stack(launch):
    script = """
        import time, rankup

        def in_a_collective():
            time.sleep(600)

        def reading_data():
            time.sleep(600)

        with rankup.worker() as w:
            w.heartbeat()
            reading_data() if w.rank == 2 else in_a_collective()
    """
    done = launch("rankup -n 4 --hang-timeout 3 python -S", script)
    assert done.returncode != 0
    assert done.stderr.count("in in_a_collective") == done.stderr.count("in reading_data") == 1
    assert "3 ranks (0-1,3)" in done.stderr and re.search("rank 2 on .* is alone", done.stderr)
