"""Reads the tables and images of loading_trials.cc with pandas, NumPy and Pillow, and augments as torchvision does."""

import argparse
import contextlib
import math
import multiprocessing
import multiprocessing.pool
import random
from pathlib import Path

import numpy as np
import pandas as pd
import timing
from PIL import Image, ImageEnhance

NUMERIC_COLUMNS = 20
SIDE = 224
SHIFT = 4

paths: list[Path] = []
decoded: list[Image.Image] = []


def planes(image: Image.Image) -> np.ndarray:
    return np.asarray(image).transpose(2, 0, 1)


def maybe_flip(image: Image.Image) -> Image.Image:
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image


def load_small(index: int) -> Image.Image:
    return Image.open(paths[index])


def load_large(index: int) -> Image.Image:
    image = Image.open(paths[index])
    image.draft("RGB", (SIDE, SIDE))
    left = (image.width - image.height) / 2
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, 0, left + image.height, image.height))


def augment_small(index: int) -> Image.Image:
    image = decoded[index]
    left, top = random.randint(-SHIFT, SHIFT), random.randint(-SHIFT, SHIFT)
    return maybe_flip(image.crop((left, top, left + image.width, top + image.height)))


def augment_large(index: int) -> Image.Image:
    image = Image.open(paths[index])
    width = height = math.inf
    while width > image.width or height > image.height:
        area = image.width * image.height * random.uniform(0.08, 1)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    image = maybe_flip(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + width, top + height)))
    for enhancer, amount in (ImageEnhance.Brightness, 0.1), (ImageEnhance.Contrast, 0.4), (ImageEnhance.Color, 0.4):
        image = enhancer(image).enhance(random.uniform(1 - amount, 1 + amount))
    return image


# What makes an image, and how many a worker stacks at a time.
IMAGE_TRIALS = {
    "load-images-small": (load_small, 128),
    "load-images-large": (load_large, 4),
    "augment-small": (augment_small, 128),
    "augment-large": (augment_large, 16),
}


def make_batch(task: tuple[str, int]) -> np.ndarray:
    make, size = IMAGE_TRIALS[task[0]]
    return np.stack([planes(make(index)) for index in range(task[1], task[1] + size)])


def time_images(args: argparse.Namespace) -> None:
    paths.extend(sorted(args.folder.glob("*/*")))
    if args.workload == "augment-small":
        decoded.extend(Image.open(path).copy() for path in paths)
    tasks = [(args.workload, first) for first in range(0, len(paths), IMAGE_TRIALS[args.workload][1])]
    make_pool = multiprocessing.pool.ThreadPool if args.way == "threads" else multiprocessing.get_context("fork").Pool
    with contextlib.nullcontext() if args.way == "serial" else make_pool(args.threads) as pool:
        timing.trial(
            lambda: list(pool.imap(make_batch, tasks) if pool else map(make_batch, tasks)),
            lambda batches: float(np.mean(batches)),
            args,
        )


def main() -> None:
    parser = timing.trial_parser(__doc__, ["load-csv-small", "load-csv-large", *IMAGE_TRIALS])
    parser.add_argument("--way", choices=["pandas", "numpy", "serial", "threads", "processes"], required=True)
    args = parser.parse_args()
    table = args.folder / "table.csv"
    if args.way == "pandas":
        timing.trial(lambda: pd.read_csv(table), lambda frame: frame.iloc[:, :NUMERIC_COLUMNS].sum().sum(), args)
    elif args.way == "numpy":  # It leaves out the text.
        timing.trial(lambda: np.loadtxt(table, delimiter=",", skiprows=1, usecols=range(NUMERIC_COLUMNS)), np.sum, args)
    else:
        time_images(args)


if __name__ == "__main__":
    main()
