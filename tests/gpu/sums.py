"""The tests of sound jobs."""

from jobs import TWO_RANKS, Tests

tests = Tests()


@tests.add("one rank sums through rankup's id, and through a fresh one")
def one_rank(bench):
    bench.run("engine", "own-comm", "comm").assert_printed(3, "^(id .* keeper|sum 1)$")


@tests.add("two ranks on one GPU sum through rankup's id, and through a fresh one")
def two_ranks(bench):
    bench.run(*TWO_RANKS, "engine", "own-comm", "comm").assert_printed(6, "^(id .* keeper|sum 3)$")


@tests.add("the example sums")
def example(bench):
    bench.run(*TWO_RANKS, "all_reduce").assert_printed(2, "has the sum 3$")


@tests.add("--check passes on two ranks, and leaves the id unspent")
def check(bench):
    job = bench.run(*TWO_RANKS, "-v", "--check", "engine", "own-comm")
    job.assert_printed(1, "passed: .*all-reduce with NCCL")
    job.assert_printed(4, "^(id .* keeper|sum 3)$")


@tests.add("an engine with the CUDA runtime linked in sums", gpu_only=True)
def static_runtime(bench):
    bench.run(*TWO_RANKS, "engine-static", "comm").assert_printed(2, "^sum 3$")


@tests.add("a GPU at another address than the planned one is refused")
def wrong_gpu(bench):
    job = bench.run("sh", "-c", "! RANKUP_DEVICES=0 RANKUP_GPUS=ffff:ff:1f.7 engine comm")
    job.assert_printed(1, "but rankup planned the one")


def assert_torch_sums(bench, options, ranks):
    backend = "nccl" if bench.machine.is_real else "gloo"
    job = bench.run_torch(options, "torch_sum.py")
    job.assert_printed(ranks, f"^{backend} sum {sum(range(ranks + 1))} on {bench.device}$")


@tests.add("PyTorch sums on one rank, through rankup's store")
def torch_one_rank(bench):
    assert_torch_sums(bench, ["--store=rankup"], 1)


@tests.add("PyTorch sums on two ranks, through rankup's store")
def torch_rankup_store(bench):
    assert_torch_sums(bench, [*TWO_RANKS, "--store=rankup"], 2)


@tests.add("PyTorch sums on two ranks, through its own store")
def torch_own_store(bench):
    assert_torch_sums(bench, TWO_RANKS, 2)
