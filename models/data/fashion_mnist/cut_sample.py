#!/usr/bin/env python3
"""Cuts the sample beside this script from the full Fashion-MNIST set."""

import argparse
import gzip
import math
import struct
from pathlib import Path

COUNTS = {"train": 6000, "t10k": 1000}


def first_rows(idx: bytes, count: int) -> bytes:
    rank = idx[3]
    _, *row_shape = struct.unpack_from(f">{rank}I", idx, 4)
    end = 4 + 4 * rank + count * math.prod(row_shape)
    return idx[:4] + struct.pack(">I", count) + idx[8:end]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the four gzipped IDX files")
    folder = parser.parse_args().folder
    for part, count in COUNTS.items():
        for name in (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"):
            sample = first_rows(gzip.decompress((folder / name).read_bytes()), count)
            Path(__file__).with_name(name).write_bytes(gzip.compress(sample, mtime=0))


if __name__ == "__main__":
    main()
