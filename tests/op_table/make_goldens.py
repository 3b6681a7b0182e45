"""Writes goldens.txt: PyTorch's outputs and gradients for each case of the op table.

    $(tools/environment torch_mkl)/bin/python tests/op_table/make_goldens.py

Each line has tab-separated fields: the case's name, its expression, and for each result its type and its elements.
"""

import subprocess
import warnings
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
# A larger result is sampled, as op_table_test.cc expects.
MAX_SAMPLES = 128
SAMPLE_STEP = 7919


def parse_input(field: str) -> torch.Tensor:
    dtype, requires_grad, rank, *numbers = field.split()
    shape = [int(size) for size in numbers[: int(rank)]]
    values = torch.tensor([float(value) for value in numbers[int(rank) :]], dtype=torch.float64)
    return values.to(DTYPES[dtype]).reshape(shape).clone().requires_grad_(requires_grad == "1")


def upstream(output: torch.Tensor) -> torch.Tensor:
    """As Upstream in op_case.cc."""
    return (((7 * torch.arange(output.numel()) + 9) % 13 - 5) / 8).to(output.dtype).reshape(output.shape)


def outputs_and_gradients(expression: str, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    torch.manual_seed(0)
    value = eval(expression, {"torch": torch, "F": torch.nn.functional, **dict(zip("abcde", inputs, strict=False))})
    results = list(value) if isinstance(value, tuple) else [value]
    if outputs := [result for result in results if result.requires_grad]:
        sources = [source for source in inputs if source.requires_grad]
        results += torch.autograd.grad(outputs, sources, [upstream(y) for y in outputs], materialize_grads=True)
    return results


def format_result(result: torch.Tensor) -> str:
    dtype = next(name for name, candidate in DTYPES.items() if candidate == result.dtype)
    values = result.detach().double().flatten()
    if len(values) > MAX_SAMPLES:
        values = values[torch.arange(MAX_SAMPLES) * SAMPLE_STEP % len(values)]
    digits = {"f32": 7, "f16": 5, "bf16": 5}.get(dtype, 17)
    return f"{dtype}{list(result.shape)}\t" + " ".join(f"{value:.{digits}g}" for value in values.tolist())


def main() -> None:
    warnings.simplefilter("ignore")  # Some cases are degenerate on purpose.
    command = [str(ROOT / "tools/bazel"), "run", "//tests/op_table:export_cases"]
    cases = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = []
    for case in cases.splitlines():
        name, expression, *inputs = case.split("\t")
        results = outputs_and_gradients(expression, [parse_input(field) for field in inputs])
        lines.append("\t".join([name, expression, *map(format_result, results)]) + "\n")
    (HERE / "goldens.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
