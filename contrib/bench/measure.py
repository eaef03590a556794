"""What the benchmarks share: interleaved rounds, medians, and a look at processes."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

PATIENCE = 240.0

Samples = dict[str, list[float]]


def step(nodes: int, ranks_per_node: int) -> list[str]:
    return ["srun", "--mpi=pmix", f"--nodes={nodes}", f"--ntasks-per-node={ranks_per_node}"]


def run(command: Sequence[str], status: int = 0) -> str:
    """Gives stdout. Any other status is an error, so that a failure cannot pass for speed."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE
    )
    if done.returncode != status:
        raise RuntimeError(f"status {done.returncode} from {command}:\n{done.stderr}")
    return done.stdout


def timed(command: Sequence[str]) -> Callable[[], float]:
    def once() -> float:
        began = time.monotonic()
        run(command)
        return time.monotonic() - began

    return once


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a job did not get there in time")
        time.sleep(0.02)


def interleave(rounds: int, peers: Mapping[str, Callable[[], float]]) -> Samples:
    """Each round runs every peer once, and starts with another one."""
    samples: Samples = {name: [] for name in peers}
    names = list(peers)
    for number in range(rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            samples[name].append(peers[name]())
    return samples


def show(title: str, samples: Samples, unit: str = "s") -> dict[str, float]:
    """Prints and gives the medians. The ratios are to the first peer."""
    medians = {name: statistics.median(values) for name, values in samples.items()}
    first = next(iter(medians.values()))
    print(f"\n{title}")
    for name, values in samples.items():
        spread = f"({min(values):.3f} to {max(values):.3f})"
        ratio = f"{medians[name] / first:7.2f} x" if first else ""
        print(f"  {name:34}{medians[name]:9.3f} {unit} {spread:22}{ratio}", flush=True)
    return medians


def marked_processes(mark: str) -> Iterator[tuple[Path, str]]:
    """The /proc folder and name of each process on a node that has BENCH_MARK=mark."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            env = (folder / "environ").read_bytes().split(b"\0")
            on_node = any(entry.startswith(b"SLURMD_NODENAME=") for entry in env)
            if on_node and f"BENCH_MARK={mark}".encode() in env:
                yield folder, (folder / "comm").read_text().strip()
        except OSError:
            continue


def start_marked(command: Sequence[str], mark: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        env=os.environ | {"BENCH_MARK": mark},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def cpu_seconds(process: Path) -> float:
    threads = process.glob("task/*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
