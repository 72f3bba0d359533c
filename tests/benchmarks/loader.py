#!/usr/bin/env python3
"""Times the loader against a PyTorch DataLoader on one core, and `pack` on ten times the data.

Both sides are held to the same single core and read the same files. The loader leaves resizing,
flipping and normalising to the device, so PyTorch is timed twice: with its usual transforms, and
without conversion to floats and normalisation. Needs torch, torchvision and h5py.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy
import torch
from PIL import Image
from throughput import ROOT, in_turn, print_header, print_row, run, spread
from torchvision import datasets, transforms

BATCH = 64
SECONDS = 3  # as long as `bench loader` takes


def write_jpegs(folder: Path, count: int, photos: Path | None) -> None:
    """Copies of the photographs, or images of ImageNet's usual size and weight."""
    if photos is None:
        originals = [folder.with_name(f"original-{number}.jpg") for number in range(16)]
        generator = numpy.random.default_rng(0)
        for path in originals:
            noise = generator.integers(256, size=(94, 125, 3), dtype="uint8")
            Image.fromarray(noise).resize((500, 375), Image.BICUBIC).save(path, quality=90)
    else:
        originals = [Path(path) for path, _ in datasets.ImageFolder(photos).samples]
    for number in range(count):
        path = folder / str(number % 10) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(originals[number % len(originals)], path)


def write_shards(folder: Path, shards: int) -> None:
    folder.mkdir()
    generator = numpy.random.default_rng(0)
    for number in range(shards):
        with h5py.File(folder / f"train-{number:05}.h5", "w") as file:
            file["images"] = generator.integers(256, size=(Shards.ROWS, 32, 32, 3), dtype="uint8")
            file["labels"] = generator.integers(10, size=Shards.ROWS)


class Shards(torch.utils.data.Dataset):
    ROWS = 10_000

    def __init__(self, folder: Path, transform: transforms.Compose) -> None:
        files = [h5py.File(path) for path in sorted(folder.glob("*.h5"))]
        self.images = [file["images"] for file in files]
        self.labels = numpy.concatenate([file["labels"][()] for file in files])
        self.transform = transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        shard, row = divmod(index, self.ROWS)
        return self.transform(Image.fromarray(self.images[shard][row])), self.labels[index]


def pytorch_rate(data: torch.utils.data.Dataset) -> float:
    """Without worker processes, which on one core would only add their own cost."""
    images, start = 0, time.perf_counter()
    while True:
        for batch, _ in torch.utils.data.DataLoader(data, BATCH, shuffle=True):
            images += len(batch)
            if (seconds := time.perf_counter() - start) >= SECONDS:
                return images / seconds


def compare(args: argparse.Namespace, title: str, data: Path, augment: str, goal: int) -> None:
    is_photos = augment.startswith("resized")
    crop = transforms.RandomResizedCrop(224) if is_photos else transforms.RandomCrop(32, padding=4)
    endings = [[transforms.ToTensor(), transforms.Normalize(0.5, 0.25)], [transforms.PILToTensor()]]
    peers = [
        (datasets.ImageFolder if is_photos else Shards)(
            data, transforms.Compose([crop, transforms.RandomHorizontalFlip(), *ending])
        )
        for ending in endings
    ]
    options = f"--augment {augment} --batch {BATCH} --workers 1 --json"
    command = [args.trainer, "bench", "loader", "--data", data, *options.split()]
    ours, usual, plain = zip(
        *(
            (json.loads(run(command))["images_per_s"], *map(pytorch_rate, peers))
            for _ in range(args.pairs)
        ),
        strict=True,
    )
    cells = [f"{statistics.median(ours):.0f}"]
    for theirs in (usual, plain):
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        cells += [f"{statistics.median(theirs):.0f}", spread(ratios)]
    print_row(f"{title}, `{augment}`", *cells, goal)


def time_pack(args: argparse.Namespace, source: Path) -> tuple[float, float]:
    """Seconds, and peak MB."""
    out, report = source.with_name("packed"), source.with_name("time")
    # A child of this process would start out with PyTorch's memory in its peak.
    timed = ["/usr/bin/time", "--format", "%e %M", "--output", report]
    run([*timed, args.trainer, "pack", "--from", source, "--out", out])
    shutil.rmtree(out)
    seconds, peak_kib = map(float, report.read_text().split())
    return seconds, peak_kib / 1024


def compare_packing(args: argparse.Namespace, title: str, small: Path, large: Path) -> None:
    """Ten small sets against a large one, so that both meet as much of the machine's noise."""

    def ten_small() -> tuple[float, float]:
        seconds, peaks = zip(*(time_pack(args, small) for _ in range(10)), strict=True)
        return statistics.mean(seconds), max(peaks)

    both = in_turn(args.pairs, ten_small, lambda: time_pack(args, large))
    ratios = [b[0] / a[0] for a, b in zip(*both, strict=True)]
    seconds = statistics.median(seconds for seconds, _ in both[0])
    peaks = (f"{max(peak for _, peak in side):.0f}" for side in both)
    print_row(title, f"{seconds:.2f}", spread(ratios), " and ".join(peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="class folders to use for the JPEGs")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--pack-only", action="store_true")
    parser.add_argument("--trainer", type=Path, default=ROOT / "build/trainer")
    args = parser.parse_args()
    if not Path("/usr/bin/time").exists():
        sys.exit("this needs GNU time (Debian: time)")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for scale in (1, 10):
            write_jpegs(folder / f"jpegs-{scale}", 500 * scale, args.photos)
            write_shards(folder / f"shards-{scale}", 2 * scale)
        if not args.pack_only:
            peers = ["PyTorch", "Ratio", "PyTorch, bytes only", "Ratio"]
            print_header("Images/s on one core", "Loader", *peers, "Goal")
            compare(args, "JPEG files", folder / "jpegs-1", "resized-crop,flip", 2)
            compare(args, "32x32 shards", folder / "shards-1", "crop:4,flip", 5)
        print_header("`pack`", "Seconds", "Ten times the data takes", "Peak MB")
        for title, kind in [("500 JPEG files", "jpegs"), ("20,000 images of 32x32", "shards")]:
            compare_packing(args, title, folder / f"{kind}-1", folder / f"{kind}-10")
    print(f"\nPyTorch {torch.__version__}; {args.pairs} rounds.")


if __name__ == "__main__":
    main()
