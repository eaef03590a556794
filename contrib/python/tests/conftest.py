import logging
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
sys.path.insert(0, str(SOURCE))


def pytest_terminal_summary(terminalreporter):
    """TAP, for ./dev."""
    forms = {"passed": "ok - {}", "skipped": "ok - {} # skip", "failed": "not ok - {}"}
    for outcome, form in {**forms, "error": forms["failed"]}.items():
        for report in terminalreporter.stats.get(outcome, []):
            terminalreporter.write_line(form.format(report.nodeid.rpartition("/")[2]))


@pytest.fixture(autouse=True)
def clean_process(monkeypatch, tmp_path):
    """The tests mean the same under any launcher, and on a machine that has GPUs."""
    for name in list(os.environ):
        if name.startswith(("RANK", "LOCAL_", "WORLD_", "GROUP_", "SLURM_", "TORCHELASTIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(SOURCE))
    monkeypatch.chdir(tmp_path)
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    yield
    root.handlers, root.level = handlers, level


@pytest.fixture
def launch():
    """Runs a script behind the words of a command. `python -S` sees neither PyTorch nor NumPy."""

    def run(command, script):
        Path("script.py").write_text(textwrap.dedent(script))
        done = subprocess.run(
            ["timeout", "--kill-after=5", "200", *command.split(), "script.py"],
            capture_output=True,
            text=True,
        )
        print(f"status {done.returncode}\n{done.stdout}\n{done.stderr}")
        return done

    return run
