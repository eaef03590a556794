"""What a failure costs: a restart, the standby that shortens it, and the loss of a node."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from measure import PATIENCE, interleave, run, show, step, wait_for

LOSE_NODE = str(Path(__file__).parents[2] / "tests/lose-node")
LINK_TIMEOUT = 10

# Between its steps it sleeps, as the host does while a GPU works.
TRAIN = """
import os, time
attempt = "again" if os.path.exists("died") else "first"
open(f"started.{attempt}.{os.environ['RANK']}", "w").write(str(time.time()))
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(10**6):
    model(torch.ones(8, 64)).sum().backward()
    optimizer.step()
    if step == 0:
        open(f"stepped.{attempt}.{dist.get_rank()}", "w").write(f"{time.time()} {os.getpid()}")
    if attempt == "again":
        dist.barrier()
        os._exit(0)
    time.sleep(0.1)
"""

# It wants all of its one core, for as long as a standby would need it at an equal share.
COMPUTE = """
import os, time, torch, torch._dynamo
began, used = time.monotonic(), time.process_time()
while time.monotonic() < began + 15:
    pass
print(100 * (time.process_time() - used) / (time.monotonic() - began), flush=True)
os._exit(0)
"""


def list_ready_standbys() -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_standby = (process / "oom_score_adj").read_text() == "1000\n"
            if is_standby and "unix_stream" in (process / "wchan").read_text():
                yield process
        except OSError:
            continue


@contextmanager
def training(launch: list[str]) -> Iterator[Path]:
    """Gives the job's folder once both ranks have made a step, and awaits its end afterwards."""
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as log:
        folder = Path(name)
        (folder / "train.py").write_text(TRAIN)
        job = subprocess.Popen(
            [*launch, sys.executable, "train.py"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        wait_for(lambda: job.poll() is not None or len(read_all(folder, "stepped.first")) == 2)
        if job.poll() is None:
            yield folder
        if job.wait(PATIENCE) or len(read_all(folder, "stepped.again")) < 2:
            log.seek(0)
            raise RuntimeError(f"status {job.returncode} from {launch}:\n{log.read()}")


def read_all(folder: Path, kind: str) -> list[list[str]]:
    contents = (path.read_text().split() for path in sorted(folder.glob(f"{kind}.*")))
    return [words for words in contents if words]


def await_latest(folder: Path, kind: str) -> float:
    wait_for(lambda: len(read_all(folder, kind)) == 2)
    return max(float(words[0]) for words in read_all(folder, kind))


def restart(rounds: int, torchrun: Callable[..., list[str]]) -> dict[str, float]:
    memory: list[float] = []

    def once(launch: Callable[[], list[str]]) -> float:
        command = launch()
        with training(command) as folder:
            time.sleep(5)
            if "--standby" in command:
                wait_for(lambda: len(list(list_ready_standbys())) == 2)
                status = (next(list_ready_standbys()) / "status").read_text()
                memory.append(int(status.partition("RssAnon:")[2].split()[0]) / 1024)
            (folder / "died").touch()
            died = time.time()
            os.kill(int(read_all(folder, "stepped.first")[1][1]), signal.SIGKILL)
            return await_latest(folder, "stepped.again") - died

    rankup = [*step(2, 1), "rankup", "--restarts=1"]
    agent = partial(torchrun, "c10d", 2, 1, "--max-restarts=2", "--monitor-interval=0.1")
    peers: dict[str, Callable[[], list[str]]] = {
        "rankup --standby": lambda: [*rankup, "--standby"],
        "rankup --restarts": lambda: rankup,
        "torchrun": agent,
        "ft_launcher": lambda: agent(
            "--ignore-missing-fault-tol-cfg", word=os.environ["FT_LAUNCHER"]
        ),
    }
    samples = interleave(rounds, {name: partial(once, launch) for name, launch in peers.items()})
    show("a standby's own memory (RssAnon)", {"rankup --standby": memory}, "MiB")
    return show("from a rank's death to the first finished training step, 2 nodes x 1", samples)


def standby_cost(rounds: int) -> dict[str, float]:
    def share(option: str) -> float:
        rankup = ["taskset", "-c", "0", "rankup", "--nccl=off", "--restarts=1", option]
        return float(run([*step(1, 1), *rankup, sys.executable, "-c", COMPUTE]))

    peers = {option: partial(share, option) for option in ("--no-standby", "--standby")}
    return show("the share of its core that a busy rank gets", interleave(rounds, peers), "%")


def swap(rounds: int) -> dict[str, float]:
    def once(node: str) -> float:
        job = ["salloc", "--nodes=3", "--no-kill", "rankup-failover", "srun", "--mpi=pmix"]
        with training([*job, "rankup", f"--link-timeout={LINK_TIMEOUT}"]) as folder:
            (folder / "died").touch()
            died = time.time()
            run([LOSE_NODE, "power", node])
            took = await_latest(folder, "started.again") - died
        run([LOSE_NODE, "back", node])
        wait_for(lambda: run(["sinfo", "--noheader", "--format=%t"]).split() == ["idle"])
        return took

    peers = {"rank 0's node": partial(once, "n1"), "another node": partial(once, "n2")}
    title = f"from a loss of power to the ranks' start on the spare, --link-timeout {LINK_TIMEOUT}"
    return show(title, interleave(rounds, peers))
