"""Gives the same seeded command lines to torchrun and to rankup-torchrun, and compares the workers.

A variable may differ only if the table of differences in docs/rankup-torchrun.md names it.
"""

import argparse
import fnmatch
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from torch.distributed.run import get_args_parser, main

MANUAL = Path(__file__).resolve().parents[2] / "docs/rankup-torchrun.md"
WORKER = """#!{}
import json, os, sys
rank = os.environ["RANK"]
with open("worker." + rank, "w") as file:
    json.dump([sys.executable, sys.argv, dict(os.environ)], file)
for stream in (sys.stdout, sys.stderr):
    stream.write(f"WORKER {{rank}} one, two\\nWORKER {{rank}} three\\n")
"""
ARGUMENTS = [
    *["a", "two words", "", "-x", "--lr=1", "--", "--tee", "3", "-m", "%{rank}", "%%{", "%", "é"],
    *["${local_rank}", "$local_rank/x", "$$", "$local_ranks", "${rank}", "$", "%${local_rank}"],
]
OPTIONS = {
    "nproc-per-node": ["1", "2", "3", "cpu"],
    "max-restarts": ["0", "3", "99999"],
    "monitor-interval": ["0.05", "1e-2"],
    "start-method": ["spawn", "fork"],
    "role": ["trainer", "a b", "%{rank}"],
    "log-dir": ["logs", "deep/logs"],
    "redirects": ["0", "1", "2", "3", "0:1,1:2"],
    "tee": ["0", "1", "3", "1:3"],
    "log-line-prefix-template": ["${rank}/${local_rank}|", "[$role_name@${hostname} $$ $x]"],
    "local-ranks-filter": ["0", "1,2"],
    "duplicate-stdout-filters": ["three", "one,, two,nothing"],
    "duplicate-stderr-filters": ["0 t"],
    "event-log-handler": ["null"],
    "signals-to-handle": ["SIGTERM,SIGUSR1"],
    "shutdown-timeout": ["5"],
    "exit-barrier-timeout": ["10.5"],
    "rdzv-conf": ["timeout=100", " join_timeout=50, read_timeout=70"],
    "rdzv-id": ["7", "my-run"],
}
NAMES = [name for action in get_args_parser()._actions for name in action.option_strings]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def spell(chance, name, value, words, env):
    """In one of the ways that argparse and the PET_ variables allow. A flag's value is None."""
    way = chance.random()
    option = "--" + name.replace("-", chance.choice("-_"))
    prefixes = [option[:end] for end in range(5, len(option))]
    unique = [p for p in prefixes if sum(other.startswith(p) for other in NAMES) == 1]
    if way < 0.15:
        env["PET_" + name.upper().replace("-", "_")] = value or "1"
    elif way < 0.4 and name in ("redirects", "tee", "module"):
        letter = "-" + name[0]
        words += chance.choice([[letter + value], [letter, value]]) if value else [letter]
    else:
        option = chance.choice(unique) if unique and way > 0.7 else option
        words += chance.choice([[f"{option}={value}"], [option, value]]) if value else [option]


def draw(chance):
    chosen = {
        name: chance.choice(values) for name, values in OPTIONS.items() if chance.random() < 0.35
    }
    chosen |= chance.choice(
        [
            {},
            {"standalone": None},
            {
                "master-port": free_port(),
                "master-addr": "localhost",
                "node-rank": "0",
                "nnodes": "1",
            },
            {"rdzv-endpoint": f"127.0.0.1:{free_port()}"},
            {"rdzv-backend": "c10d", "rdzv-endpoint": f"localhost:{free_port()}", "nnodes": "1:1"},
        ]
    )
    kind = chance.choice([None, None, "module", "no-python", "run-path"])
    chosen |= {kind: None} if kind else {}
    chosen |= {"virtual-local-rank": None} if chance.random() < 0.1 else {}
    words, env = [], chance.choice([{}, {"OMP_NUM_THREADS": "3"}, {"PYTHON_EXEC": "python3"}])
    for name in chance.sample(sorted(chosen), len(chosen)):
        spell(chance, name, chosen[name], words, env)
    script = {"module": "show", "no-python": "./show.py"}.get(kind, "show.py")
    words += ["--"] * (chance.random() < 0.2) + [script]
    return words + chance.choices(ARGUMENTS, k=chance.randrange(6)), env


def run_torchrun(words, env, folder):
    """In a fork, which spares each run the import of PyTorch."""
    if (pid := os.fork()) == 0:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        tempfile.tempdir = None
        for fd, name in enumerate(["stdout", "stderr"], 1):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), fd)
        main(words)
        sys.stdout.flush()
        os._exit(0)
    return os.waitpid(pid, 0)[1]


def run_rankup(words, env, folder):
    with open(folder / "stdout", "a") as out, open(folder / "stderr", "a") as err:
        command = ["rankup-torchrun", *words]
        return subprocess.run(
            command, cwd=folder, env=env, stdout=out, stderr=err, timeout=60
        ).returncode


def observe(run, words, env):
    """Gives the workers' own records, and their lines by the file that these have gone to."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "show.py").write_text(WORKER.format(sys.executable))
        (folder / "show.py").chmod(0o755)
        (folder / "tmp").mkdir()
        status = run(words, env | {"TMPDIR": f"{name}/tmp"}, folder)
        assert status == 0, (words, env, (folder / "stderr").read_text())
        workers = [json.loads(path.read_text()) for path in sorted(folder.glob("worker.*"))]
        lines = {}
        for path in [folder / "stdout", folder / "stderr", *folder.rglob("*.log")]:
            where = re.sub(r"torchelastic_\w{8}", "TEMPORARY", str(path.relative_to(folder)))
            where = re.sub(r"[-.\w]{12,}_\w{8}/", "RANDOM/", where, count=1)
            where = re.sub(r"_\w{8}/attempt", "/attempt", where)
            if found := sorted(line for line in path.read_text().splitlines() if "WORKER" in line):
                lines[where] = found
        return workers, lines


def list_differences(theirs, ours):
    (their_workers, their_lines), (our_workers, our_lines) = theirs, ours
    assert their_lines == our_lines, (their_lines, our_lines)
    for (python, argv, env), (our_python, our_argv, our_env) in zip(
        their_workers, our_workers, strict=True
    ):
        assert (os.path.dirname(python), argv[1:]) == (os.path.dirname(our_python), our_argv[1:]), (
            python,
            argv,
            our_python,
            our_argv,
        )
        assert os.path.basename(argv[0]) == os.path.basename(our_argv[0])
        for name in {*env, *our_env} - {"TMPDIR"}:
            if env.get(name) != our_env.get(name):
                yield name, env.get(name), our_env.get(name)


def is_chosen_by_user(name, value, words, env):
    """What the command line has fixed must be equal, whatever the table says of the rest."""
    given = " ".join([*words, *env.values()])
    if name == "TORCHELASTIC_RUN_ID":
        return len(value) < 12
    return (
        name in ("MASTER_ADDR", "MASTER_PORT")
        and "c10d" not in given
        and value != "localhost"
        and value in given
    )


def compare():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    table = MANUAL.read_text().split("## Differences")[1].split("\n## ")[0]
    listed = re.findall(r"`([A-Z][\w*]+)`", "".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))
    base = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "RANKUP_OPTIONS": "--nccl off"}
    workers = 0
    for number in range(arguments.lines):
        words, env = draw(random.Random(f"{arguments.seed} {number}"))
        print(number, env, words, flush=True)
        theirs, ours = (observe(run, words, base | env) for run in (run_torchrun, run_rankup))
        workers += len(ours[0])
        for name, their_value, our_value in list_differences(theirs, ours):
            is_listed = any(fnmatch.fnmatch(name, pattern) for pattern in listed)
            assert is_listed and not is_chosen_by_user(name, their_value, words, env), (
                name,
                their_value,
                our_value,
            )
    print(f"{arguments.lines} lines, {workers} workers, no difference but those in the manual")


if __name__ == "__main__":
    compare()
