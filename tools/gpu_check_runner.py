"""Checks nnc on this machine's GPU and writes one report. It goes on past a failure, and exits with 1 after any.

tools/gpu_check packs this script, as check.py, with the programs that it runs.
"""

import argparse
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
NNC = str(BUNDLE / "bin" / "nnc")
WORKLOADS = ["mlp-small", "mlp-wide", "cnn", "resnet20"]
CASES_PER_SHARD = 100
MIN_ACCURACY = 0.8
# Of the time, what is kept for the benchmark. With peers, it starts PyTorch four times for each workload.
BENCH_SHARE = 0.1
PEERS_SHARE = 0.5
# One of each kind of kernel, and a graph. The sanitizer slows them a hundredfold.
SANITIZED = {
    "memcheck": "*Reduces*:*Pools*:*Colliding*:*Convolves*:*Borrowed*:*Follows*:*Multiplies*",
    "racecheck": "*Reduces*compiled:*Pools*compiled:*Convolves*compiled",
}


@dataclass
class Result:
    name: str
    passed: bool
    seconds: float
    output: str
    note: str = ""


class Checker:
    def __init__(self, scratch: str, deadline: float) -> None:
        self.scratch = scratch
        self.deadline = deadline
        self.variables = os.environ | {
            "LD_LIBRARY_PATH": ":".join(filter(None, [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")])),
            "NNC_REQUIRE_GPU": "1",
            "NNC_CACHE_DIR": scratch,
            "TEST_TMPDIR": scratch,
            "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/inductor",
            # Many programs run at once, so idle threads must not spin.
            "OMP_WAIT_POLICY": "passive",
        }

    def run(self, name: str, command: Sequence[str], limit: float = 150, /, **variables: str) -> Result:
        start = time.monotonic()
        if start >= self.deadline:
            return Result(name, False, 0, "", "out of time")
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=BUNDLE / "data",
                    env=self.variables | variables,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                return Result(name, False, 0, str(error))
            try:
                note = f"exit {code}" if (code := process.wait(min(limit, self.deadline - start))) else ""
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                note = "out of time"
            log.seek(0)
            return Result(name, not note, time.monotonic() - start, log.read(), note)

    def test(self, name: str, command: Sequence[str], **variables: str) -> Result:
        result = self.run(name, command, **variables)
        for verdict in ["OK", "SKIPPED", "FAILED"]:
            count = len(re.findall(rf"^\[ *{verdict} *\] .* \(\d+ ms\)$", result.output, re.MULTILINE))
            result.note += f" {count} {verdict.lower()}" if count else ""
        return result

    def tests(self) -> list[Callable[[], Result]]:
        def shard(command: list[str], index: int, count: int) -> Callable[[], Result]:
            name = f"{Path(command[0]).name} {index + 1}/{count}"
            return lambda: self.test(name, command, GTEST_SHARD_INDEX=str(index), GTEST_TOTAL_SHARDS=str(count))

        jobs = []
        for program in sorted((BUNDLE / "tests").iterdir()):
            command = [str(program), "--gtest_filter=*cuda*"]
            listing = self.run(program.name, [*command, "--gtest_list_tests"])
            cases = listing.output.count("\n  ") if listing.passed else 1
            # Few cases are long ones.
            count = min(cases, max(2, cases // CASES_PER_SHARD))
            jobs += [shard(command, index, count) for index in range(count)]
        return jobs

    def sanitize(self, tool: str) -> Result:
        sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        if tool == "racecheck":
            command.append("--kernel-name=kne=Kernel")  # Only ours.
        command += [str(BUNDLE / "tests" / "tests.cuda.cuda_test"), f"--gtest_filter={SANITIZED[tool]}"]
        return self.test(f"compute-sanitizer {tool}", command)

    def train(self) -> Result:
        result = self.run("nnc train", [NNC, "train", "--device=cuda", "--json", f"--out={self.scratch}/run"])
        epochs = [json.loads(line) for line in result.output.splitlines() if line.startswith('{"epoch"')]
        accuracy = epochs[-1]["test_accuracy"] if epochs else 0
        result.passed &= accuracy >= MIN_ACCURACY
        result.note += f" test accuracy {accuracy}"
        return result

    def warm_peers(self) -> list[Callable[[], Result]]:
        """Fills PyTorch's cache on many cores at once, which the comparison would do on few."""

        def warm(workload: str, mode: str) -> Callable[[], Result]:
            command = ["python3", "tools/bench/torch_workloads.py", workload, "--device=cuda", f"--mode={mode}"]
            name = f"torch {mode} {workload}, warming up"
            return lambda: self.run(name, [*command, "--seconds=0"], TORCHINDUCTOR_COMPILE_THREADS="4")

        return [warm(workload, mode) for workload in reversed(WORKLOADS) for mode in ["compile", "compile-graph"]]

    def bench(self, peers: bool) -> list[Result]:
        """One run for each workload, so that one which is out of time loses only its own figures."""
        flags = ["--device=cuda", "--seconds=0.5", *(["--peers", "--rounds=1"] if peers else [])]
        results = []
        speedups = []
        for done, workload in enumerate(WORKLOADS):
            # The slowest come last, and get what the others have left.
            limit = (self.deadline - time.monotonic()) / (len(WORKLOADS) - done)
            result = self.run(f"nnc bench {workload}", [NNC, "bench", workload, *flags], limit)
            if found := re.search(r"^geometric mean +([\d.]+)x$", result.output, re.MULTILINE):
                speedups.append(float(found[1]))
                result.note += f" {found[1]}x the best peer"
            results.append(result)
        if len(speedups) == len(WORKLOADS) and all(speedups):
            results[-1].note += f"; geometric mean {statistics.geometric_mean(speedups):.2f}x"
        return results


def report(results: list[Result]) -> tuple[str, str]:
    """The details, and the summary."""
    noise = re.compile(r"^(\[ +(RUN|OK) +\]|\[-+\]|$).*\n", re.MULTILINE)
    details = "".join(f"==== {result.name}\n{noise.sub('', result.output)[-20000:]}\n" for result in results)
    rows = [f"{'ok' if r.passed else 'FAILED':6} {r.seconds:4.0f} s  {r.name:52} {r.note.strip()}\n" for r in results]
    failures = sum(not result.passed for result in results)
    commit = (BUNDLE / "commit").read_text().strip()
    return details, f"{''.join(rows)}{commit}: {len(results) - failures} passed, {failures} failed\n"


def main() -> int:
    stages = ["tests", "train", "sanitizer", "bench", "peers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu_check.txt"))
    parser.add_argument("--skip", nargs="+", choices=stages, default=[])
    parser.add_argument("--seconds", type=float, default=470, help="what is not done by then fails")
    args = parser.parse_args()
    chosen = set(stages) - set(args.skip)

    with tempfile.TemporaryDirectory() as scratch:
        deadline = time.monotonic() + args.seconds
        checker = Checker(scratch, deadline)
        results = [checker.run("GPU", ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])]
        results[0].note += f" {results[0].output}"
        peers = {"bench", "peers"} <= chosen and results[0].passed
        if "bench" in chosen:
            checker.deadline -= args.seconds * (PEERS_SHARE if peers else BENCH_SHARE)
        jobs = checker.warm_peers() if peers else []
        if "sanitizer" in chosen:
            jobs += [lambda: checker.sanitize("memcheck"), lambda: checker.sanitize("racecheck")]
        jobs += [checker.train] if "train" in chosen else []
        jobs += checker.tests() if "tests" in chosen else []
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results += pool.map(lambda job: job(), jobs)
        # Alone on the GPU.
        checker.deadline = deadline
        timings = checker.bench(peers) if "bench" in chosen else []
        results += timings

    details, summary = report(results)
    args.report.write_text(details + summary)
    print(*(timing.output for timing in timings), summary, f"The details are in {args.report}", sep="\n")
    return 0 if all(result.passed for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
