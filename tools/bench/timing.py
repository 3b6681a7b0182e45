"""The timing method and the JSON line that every peer shares with `nnc bench` (see measurement.cc and trial.cc)."""

import argparse
import json
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

WARM_UP_STEPS = 3
MIN_SAMPLES = 5
MIN_TRIAL_SAMPLES = 3

Result = TypeVar("Result")


def argument_parser(description: str | None, workloads: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workload", choices=list(workloads))
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--device", choices=["cpu", "cuda", "cuda:0"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=3)
    return parser


def measure(peer: str, step: Callable[[], Any], args: argparse.Namespace) -> None:
    """Times `step`, which returns the loss as an array, and prints one JSON line."""
    burst = 1 if args.device == "cpu" else 10  # Lets a GPU queue steps between waits.

    def timed(steps: int) -> tuple[float, float]:
        start = time.perf_counter()
        for _ in range(steps):
            loss = step()
        value = loss.item()
        return (time.perf_counter() - start) / steps, value

    first_step_s, first_loss = timed(1)
    _, warm_loss = timed(WARM_UP_STEPS)
    times: list[float] = []
    elapsed = 0.0
    while len(times) < MIN_SAMPLES or elapsed < args.seconds:
        seconds, last_loss = timed(burst)
        times.append(seconds)
        elapsed += seconds * burst
    result = {
        "peer": peer,
        "workload": args.workload,
        "dtype": args.dtype,
        "device": args.device,
        "step_ms": round(statistics.median(times) * 1e3, 4),
        "first_step_s": round(first_step_s, 3),
        "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "first_loss": first_loss,
        "warm_loss": warm_loss,
        "last_loss": last_loss,
    }
    print(json.dumps(result))


def trial_parser(description: str | None, trials: Iterable[str]) -> argparse.ArgumentParser:
    parser = argument_parser(description, trials)
    parser.add_argument("--folder", type=Path, required=True)
    return parser


def trial(
    run: Callable[[], Result],
    digest: Callable[[Result], float],
    args: argparse.Namespace,
    reset: Callable[[], object] = lambda: None,
) -> None:
    """Times single calls of `run`, and prints one JSON line with the digest of the last one's result."""
    results = [run()]
    times: list[float] = []
    end = time.perf_counter() + args.seconds
    while len(times) < MIN_TRIAL_SAMPLES or time.perf_counter() < end:
        results.clear()
        reset()
        start = time.perf_counter()
        result = run()
        times.append((time.perf_counter() - start) * 1e6)
        results.append(result)
        del result
    times.sort()
    line = {
        "median_us": statistics.median(times),
        "p999_us": times[len(times) * 999 // 1000],
        "samples": len(times),
        "digest": float(digest(results[0])),
    }
    print(json.dumps(line))
