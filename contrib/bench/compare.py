"""Two builds of rankup in turns. `./dev bench-against` runs it in an allocation of four nodes."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from launch import WATCHED, ending_times, memory_and_cpu
from measure import run, show, step, timed

# Rank 3 fails once all are up. Each line of the file is the time of an event.
FAIL_ONCE = """cd "$0"; if [ -e failed ]; then date +%s.%N >>again; exit; fi; touch up.$RANK
[ $RANK = 3 ] || exec sleep 600
until [ $(ls up.* | wc -l) = $WORLD_SIZE ]; do sleep 0.05; done; sleep 0.5
date +%s.%N >failed; exit 1"""


def restart_time(launch: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run([*launch, "sh", "-c", FAIL_ONCE, folder])
        again = [float(word) for word in Path(folder, "again").read_text().split()]
        return max(again) - float(Path(folder, "failed").read_text())


def compare(
    builds: Sequence[str], rounds: int, measure: Callable[[str], Sequence[float]], *titles: str
) -> None:
    """measure gives one figure for each title, which ends in its unit."""
    results: dict[str, list[Sequence[float]]] = {build: [] for build in builds}
    for number in range(rounds):
        for build in builds[:: -1 if number % 2 else 1]:
            results[build].append(measure(build))
    for index, title in enumerate(titles):
        samples = {build[-30:]: [row[index] for row in rows] for build, rows in results.items()}
        show(title, samples, unit="")


def step_time(nodes: int, per_node: int, options: list[str], build: str) -> list[float]:
    return [timed([*step(nodes, per_node), f"{build}/rankup", *options, "true"])()]


def keeper_cost(build: str) -> list[float]:
    figures = run([f"{build}/contrib/bench/many_nodes", "1024"]).splitlines()[-1].split()
    return [float(figures[5]), float(figures[6])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("builds", nargs=2, help="folders; the ratios are to the first")
    arguments = parser.parse_args()
    rounds, both = arguments.rounds, partial(compare, arguments.builds)

    both(8 * rounds, partial(step_time, 2, 2, []), "a step of 4 ranks, s")
    both(4 * rounds, partial(step_time, 4, 8, []), "a step of 32 ranks, s")
    both(4 * rounds, partial(step_time, 4, 8, ["--watch"]), "the same, watched, s")
    both(
        4 * rounds,
        lambda build: [1000 * restart_time([*step(2, 2), f"{build}/rankup", "--restarts=1"])],
        "a restart, ms",
    )
    both(
        2 * rounds,
        lambda build: ending_times(f"{build}/rankup"),
        "from a rank's death to the last TERM, s",
        "and to srun's return, s",
    )
    both(
        3,
        lambda build: memory_and_cpu([*step(1, 8), f"{build}/rankup", *WATCHED], 3),
        "memory beside 8 watched ranks, MiB",
        "CPU beside them, %",
    )
    both(rounds, keeper_cost, "the keeper's CPU for 1,024 nodes, ms", "and its memory, MiB")
    with tempfile.NamedTemporaryFile() as lines:
        run(["sh", "-c", f"yes {'x' * 79} | head -c 1000000000 >{lines.name}"])
        tag = 'exec "$0/rankup" --tag cat "$1" >/dev/null'
        both(
            rounds,
            lambda build: [timed(["sh", "-c", tag, build, lines.name])()],
            "--tag on 1 GB, s",
        )


if __name__ == "__main__":
    main()
