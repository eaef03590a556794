"""The tests of jobs that fail. Rank 1 is always the cause, and each rank's output is kept."""

import re
import signal
import statistics
import sys
import time
from datetime import datetime

from jobs import HERE, TWO_RANKS, Tests

WATCHED = [*TWO_RANKS, "--report=report.json", "--log-dir=logs"]
RESTART = "--restarts=1"
# Whether a rank that never came has failed or hung is not what these tests are about.
ABSENT = ("failed", "hung")

tests = Tests()


def run_to_failure(bench, fate, options=()):
    """Runs torch_fail.py. Returns the job, and the report of its first attempt."""
    timeout = 15 if bench.machine.is_real else 10
    job = bench.run_torch([*WATCHED, *options], "torch_fail.py", f"--timeout={timeout}", *fate)
    attempt = job.read_json("report.json")["attempts"][0]
    assert attempt["first_failure"], "the first attempt did not fail"
    ended = datetime.fromisoformat(attempt["ended"].replace("Z", "+00:00")).timestamp()
    bench.note(attempt["first_failure"]["message"])
    bench.note(f"all ranks had ended {ended - job.read_json('fate.json'):.1f} s after the fault")
    return job, attempt


def fail(bench, fate, options=(), statuses=("failed",)):
    """Asserts the verdict and the restart too, and returns only the job."""
    job, attempt = run_to_failure(bench, fate, options)
    assert attempt["first_failure"]["rank"] == 1, attempt
    assert attempt["status"] in statuses, attempt
    if RESTART in options:
        assert_restarted(job)
    else:
        report = job.read_json("report.json")
        assert job.status == report["exit_code"] != 0, job.status
        assert report["ranks"][0]["status"] == "victim", report["ranks"]
    return job


def assert_restarted(job):
    report = job.read_json("report.json")
    assert (job.status, report["status"], len(report["attempts"])) == (0, "ok", 2), report
    for rank in 0, 1:
        assert "sum 3" in job.log(1, rank, "stdout").splitlines()


def first_failure(job):
    return job.read_json("report.json")["attempts"][0]["first_failure"]


def last_enqueued(job, rank):
    (group,) = job.read_json(f"recorder-{rank}.json")["pg_status"].values()
    return int(group["last_enqueued_collective"])


def assert_killed(bench, fate, number, store):
    # Left alone, the peer shows when and in what words it notices.
    job = fail(bench, [fate, "--outstay"], [RESTART, f"--store={store}", "--grace=40"])
    assert first_failure(job)["signal"] == number
    assert job.log(0, 0, "stderr"), "the peer said nothing"


def assert_raised(job, words):
    assert re.search(words, job.log(0, 1, "stderr")), f"rank 1 did not say '{words}'"


@tests.add("a rank that sleeps is named when its peer times out, and the job restarts")
def sleep(bench):
    fail(bench, ["sleep"], [RESTART], ABSENT)


@tests.add("a rank that sleeps is named by --hang-timeout, and the job restarts")
def sleep_hang_timeout(bench):
    fail(bench, ["sleep"], [RESTART, "--store=rankup", "--hang-timeout=5s"], ["hung"])


@tests.add("a rank that sleeps has the lower count in the flight recorder")
def flight_recorder(bench):
    job = fail(bench, ["sleep", "--record"], statuses=ABSENT)
    counts = [last_enqueued(job, rank) for rank in (0, 1)]
    bench.note(f"last enqueued: {counts}")
    assert counts[0] == counts[1] + 1


@tests.add("the probe reads NCCL's counters, and --stall-timeout names the rank and its line")
def stall(bench):
    job = fail(bench, ["sleep"], ["--stall-timeout=5s"], ["hung"])
    diagnosis = job.read_json("report.json")["diagnosis"]
    (wait,) = diagnosis["waits"]
    bench.note(diagnosis["message"])
    assert (diagnosis["kind"], diagnosis["culprit"]) == ("absent", 1), diagnosis
    assert (wait["operation"], wait["ranks"], wait["waiting_for"]) == ("all_reduce", [0], [1]), wait
    assert wait["group"].startswith("nccl" if bench.machine.is_real else "gloo"), wait
    assert "in meet_fate" in diagnosis["message"]
    assert len(list(job.folder.glob("logs/*/attempt_0/flight_*/rank_*"))) >= 2


@tests.add("a rank that is stopped is named, and the job restarts")
def stop(bench):
    fail(bench, ["stop"], [RESTART, "--store=rankup"], ABSENT)


@tests.add("a rank that is killed is named, and the job restarts")
def kill(bench):
    assert_killed(bench, "kill", signal.SIGKILL, "engine")


@tests.add("a rank that segfaults is named, and the job restarts")
def segfault(bench):
    assert_killed(bench, "segfault", signal.SIGSEGV, "rankup")


@tests.add("a rank that raises is named")
def exception(bench):
    assert_raised(fail(bench, ["raise"]), "a bad batch")


@tests.add("a rank that raises, and destroys its group in a finally, is named")
def exception_finally(bench):
    # Under NCCL it may be stuck there, with its traceback still to come.
    fail(bench, ["raise", "--destroy"], statuses=ABSENT)


@tests.add("a rank that exits with 0 too early is named")
def early_exit(bench):
    job, _ = run_to_failure(bench, ["leave"])
    assert job.status != 0
    # A peer that times out leaves it the first failure. One that sees it go is that itself, and
    # then only the summary names rank 1.
    if first_failure(job)["rank"] != 1:
        assert re.search("^rankup: .*the job failed: .*rank 1 on", job.stderr, re.MULTILINE)


@tests.add("a device-side assert is the rank's own failure")
def device_assert(bench):
    assert_raised(fail(bench, ["bad-index"]), "device-side assert|out of bounds")


@tests.add("running out of memory is the rank's own failure")
def out_of_memory(bench):
    assert_raised(fail(bench, ["out-of-memory"]), "out of memory|can't allocate memory")


@tests.add("a C engine that is killed restarts, and sums through a fresh id")
def fresh_id(bench):
    script = "engine own-comm && if [ %{attempt}.%{rank} = 0.1 ]; then kill -KILL $$; fi"
    job = bench.run(*WATCHED, RESTART, "sh", "-c", script)
    assert_restarted(job)
    assert first_failure(job)["rank"] == 1
    ids = [re.findall(r"^id (\w+) keeper$", job.log(n, 1, "stdout"), re.MULTILINE) for n in (0, 1)]
    assert all(ids) and ids[0] != ids[1], ids


@tests.add("with NCCL_DEBUG=INFO, each rank's log of the check survives a pipe")
def check_log(bench):
    job = bench.run(*WATCHED, "--env=NCCL_DEBUG=INFO", "rankup-check")
    job.assert_printed(1, "passed: .*all-reduce with NCCL")
    for rank in 0, 1:
        log = job.log(0, rank, "stderr") + job.log(0, rank, "stdout")
        # A buffer that is dropped leaves nothing, or a line that is cut short.
        assert re.search("NCCL INFO|the double's log", log), f"rank {rank} has no log"
        assert log.endswith("\n"), log[-200:]


@tests.add("with NCCL_DEBUG=INFO, rankup-nccl has no GPU open")
def root_without_gpu(bench):
    job = bench.run(sys.executable, HERE / "root_files.py", before=["env", "NCCL_DEBUG=INFO"])
    (files,) = job.read_json("files.json")
    assert not [name for name in files if name.startswith("/dev/nvidia")], files


@tests.add("--check passes ten times on an idle GPU", alone=True)
def check_spread(bench):
    speeds = {"from": [], "to": []}
    for _ in range(10):
        # For the link to drop to its idle speed.
        time.sleep(2 if bench.machine.is_real else 0)
        job = bench.run("--check")
        job.assert_printed(1, "passed: .*all-reduce with NCCL")
        for way, found in speeds.items():
            (speed,) = re.findall(rf"copies {way} the host at (\S+) GB/s", job.stdout)
            found.append(float(speed))
    for way, found in speeds.items():
        share = min(found) / statistics.median(found)
        bench.note(f"GB/s {way} the host: {found}; the lowest is {share:.0%} of the median")


@tests.add("--check fails on a GPU whose memory is full", alone=True)
def check_full(bench):
    before = [sys.executable, HERE / "fill.py", bench.device]
    # Only the doubles read it.
    before += ["env", "DOUBLE_FAULTS=0:cudaMalloc:fail"]
    job = bench.run("--check", "touch", "ran", before=before)
    bench.note(job.stdout + job.stderr)
    assert job.status == 125 and not (job.folder / "ran").exists(), job.status
    assert "out of memory" in job.stderr


@tests.add("a rank with most of the memory is killed, and its restart gets it all", alone=True)
def kill_large(bench):
    job = fail(bench, ["kill", "--hold"], [RESTART])
    held = [re.findall("^holds .*", job.log(n, 1, "stdout"), re.MULTILINE) for n in (0, 1)]
    assert held[0] and held[0] == held[1], held
    bench.note(held[0][0])
