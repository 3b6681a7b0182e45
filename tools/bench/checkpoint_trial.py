"""Loads the benchmark's checkpoint into NumPy arrays that own their data, as nnc's tensors do."""

import ctypes

import numpy as np
import timing
from safetensors.numpy import load_file


def main() -> None:
    args = timing.trial_parser(__doc__, ["load-checkpoint", "reload-checkpoint"]).parse_args()
    timing.trial(
        lambda: load_file(args.folder / "checkpoint.safetensors"),
        lambda arrays: sum(array.sum(dtype=np.float64) for array in arrays.values()),
        args,
        reset=lambda: args.workload == "load-checkpoint" and ctypes.CDLL(None).malloc_trim(0),
    )


if __name__ == "__main__":
    main()
