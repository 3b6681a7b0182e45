"""Inference on one sample in PyTorch, with the weights of the file that nnc runs.

The mode `frozen` is TorchScript with batch norm folded and weights packed, so that a call enters Python only once.
"""

import json
import warnings
from pathlib import Path

import timing
import torch
from torch import Tensor
from torch_workloads import WORKLOADS


def read_tensors(path: Path) -> dict[str, Tensor]:
    """PyTorch's environments do not have the safetensors package."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    del header["__metadata__"]
    dtypes = {"F32": torch.float32, "I64": torch.int64}
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        tensors[name] = torch.frombuffer(data[start + begin : start + end], dtype=dtypes[entry["dtype"]])
        tensors[name] = tensors[name].reshape(entry["shape"])
    return tensors


def main() -> None:
    parser = timing.trial_parser(__doc__, ["infer-mlp-small", "infer-cnn"])
    parser.add_argument("--mode", choices=["eager", "frozen"], default="eager")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.allow_tf32 = False
    model = WORKLOADS[args.workload.removeprefix("infer-")][0]().eval()
    model.load_state_dict(read_tensors(args.folder / "model.safetensors"))
    model = model.to(args.device)
    x = read_tensors(args.folder / "sample.safetensors")["x"].to(args.device).clone()
    if x.dim() == 4:
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    forward = model.forward
    if args.mode == "frozen":
        forward = torch.jit.optimize_for_inference(torch.jit.trace(model, x)).forward

    def run() -> Tensor:
        return forward(x) if args.device == "cpu" else forward(x).cpu()

    with torch.inference_mode():
        for _ in range(10):
            run()
        timing.trial(run, lambda y: y.abs().sum().item(), args)


if __name__ == "__main__":
    main()
