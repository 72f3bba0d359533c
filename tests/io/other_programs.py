#!/usr/bin/env python3
"""Checks the trainer's files and preprocessing against the programs that users have beside it.

Each check needs the Python package that it is named after, and fails if that is missing.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def trainer(args: argparse.Namespace, *words: object) -> str:
    done = subprocess.run([args.trainer, *map(str, words)], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def train(args: argparse.Namespace, out: Path, *words: object) -> None:
    trainer(args, "--device", "cpu", "--batch", 8, "--out", out, *words)


def check_tensorboard(args: argparse.Namespace, folder: Path) -> str:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(args, folder, "--steps", 3)
    train(args, folder, "--steps", 6)  # a second event file
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    logged = [(row["step"], row["loss"]) for row in rows if row["phase"] == "train"]
    events = EventAccumulator(str(next(folder.rglob("events.out.*")).parent)).Reload()
    read = events.Scalars("train/loss")
    assert [event.step for event in read] == [step for step, _ in logged] == [1, 2, 3, 4, 5, 6]
    assert all(abs(e.value - loss) < 1e-5 for e, (_, loss) in zip(read, logged, strict=True))
    return f"reads {', '.join(events.Tags()['scalars'])}"


def check_safetensors(args: argparse.Namespace, folder: Path) -> str:
    import h5py
    from safetensors.numpy import load_file

    train(args, folder, "--steps", 2)
    trainer(args, "export", "--load", folder, "--out", folder / "weights.safetensors")
    exported = load_file(folder / "weights.safetensors")
    with h5py.File(folder / "checkpoints/step-00000002.h5") as checkpoint:
        weights = checkpoint["tensors/weights"]
        assert all((exported[name] == weights[name][()]).all() for name in weights)
        return f"reads the {len(weights)} tensors that h5py finds in the checkpoint"


def check_h5py(args: argparse.Namespace, folder: Path) -> str:
    import h5py
    import numpy

    generator = numpy.random.default_rng(0)
    images = generator.integers(4, size=(40, 6, 5, 3), dtype="uint8")
    labels = numpy.arange(40) % 3
    names = numpy.array([b"ant", b"bee", b"cow"])
    cases = [
        (images, labels, {"compression": "lzf", "shuffle": True}),
        (images.astype("float16"), numpy.eye(3, dtype=bool)[labels], {"fletcher32": True}),
        (images.astype(">i4"), names[labels], {"maxshape": (None, 6, 5, 3)}),
        (images.transpose(0, 3, 1, 2), labels[:, None].astype("float64"), {"compression": "gzip"}),
        (images, labels.astype(">u2"), {"scaleoffset": 0}),
    ]
    for number, (x, y, storage) in enumerate(cases):
        source, out = folder / f"{number}.h5", folder / f"{number}"
        with h5py.File(source, "w", libver=("earliest", "v110")[number % 2]) as file:
            file.create_dataset("x", data=x, **storage)
            file["y"] = y
            file.attrs["class_names"] = names if number % 2 else names.astype(str).tolist()
        trainer(args, "pack", "--from", source, "--out", out)
        with h5py.File(out / "train-00000.h5") as shard:
            assert (shard["images"][()] == images).all() and (shard["labels"][()] == labels).all()
            assert list(shard.attrs["class_names"]) == ["ant", "bee", "cow"]
    return f"{len(cases)} kinds of its files pack to shards that it reads back unchanged"


def check_torchvision(args: argparse.Namespace, folder: Path) -> str:
    import numpy
    from PIL import Image
    from torchvision import datasets, transforms

    if args.photos is None:
        sys.exit("the torchvision check needs --photos")
    trainer(args, "inspect", args.photos, "--size", 224, "--sheet", folder / "sheet.png")
    sheet = numpy.asarray(Image.open(folder / "sheet.png").convert("RGB"), dtype=float)
    usual = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    photos = datasets.ImageFolder(args.photos, usual)
    differences = []
    for index in range(min(len(photos), 64)):
        top, left = (226 * place for place in divmod(index, 8))
        tile = sheet[top : top + 224, left : left + 224]
        differences.append(abs(tile - numpy.asarray(photos[index][0])).mean())
    assert max(differences) < 1, differences
    mean = numpy.mean(differences)
    return f"validation images differ by {mean:.2f} grey levels; the worst, {max(differences):.2f}"


CHECKS = {
    "h5py": check_h5py,
    "safetensors": check_safetensors,
    "tensorboard": check_tensorboard,
    "torchvision": check_torchvision,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--photos", type=Path, help="class folders of photographs of varying size")
    parser.add_argument("--trainer", type=Path, default=ROOT / "build/trainer")
    args = parser.parse_args()
    for name in args.checks:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {CHECKS[name](args, Path(folder))}")


if __name__ == "__main__":
    main()
