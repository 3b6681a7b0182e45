"""Checks a file of nnc's with Python's safetensors, and writes two for nnc to check: python_round_trip.py FOLDER."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import deserialize, safe_open
from safetensors.numpy import save_file

SHARED = {
    "BOOL": np.bool_,
    "U8": np.uint8,
    "I32": np.int32,
    "I64": np.int64,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F64": np.float64,
}


def main(folder: Path) -> None:
    ours = folder / "from_nnc"
    arrays = {
        name: np.frombuffer(entry["data"], SHARED[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in deserialize(ours.read_bytes())
    }
    for dtype in SHARED.values():
        want = np.array([[1, 4], [2, 5]]).astype(dtype)
        assert any(array.dtype == dtype and np.array_equal(array, want) for array in arrays.values()), dtype
    with safe_open(ours, "numpy") as file:
        assert file.metadata()["note"] == "héllo"
        assert file.get_tensor("empty").shape == (0, 3)
        assert file.get_tensor("scalar").shape == ()
        save_file(arrays, folder / "rewritten", file.metadata())

    for dtype in (np.int8, np.int16, np.uint16, np.uint32, np.uint64):
        limits = np.iinfo(dtype)
        arrays[limits.dtype.name] = np.array([limits.min, min(limits.max, 2**63 - 1)], dtype)
    for name in ("float8_e4m3fn", "float8_e5m2"):
        arrays[name] = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))
        arrays[f"{name} widened"] = arrays[name].astype(np.float16)
    save_file(arrays, folder / "from_python")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
