"""When the trainer's errors in an update are those of rounding, and when of a fault.

corners.py keeps rounding from flipping a ReLU, but it can still change which value is a pool's
maximum. That raises a batch's error ten thousand times, in either program and by chance. So medians
over the batches are compared, and the worst is capped.
"""

from __future__ import annotations

from statistics import median

ERROR_MULTIPLE = 5
FLOOR = 1e-5  # PyTorch's own error may happen to be far below what fp32 can promise
FLIP = 5e-2  # twice the most that one has cost PyTorch itself


def is_rounding(found: list[float], own: list[float]) -> bool:
    """Takes the trainer's relative errors and PyTorch's own, batch by batch."""
    usual = median(found) <= max(ERROR_MULTIPLE * median(own), FLOOR)
    return usual and all(error <= max(ERROR_MULTIPLE * max(own), FLIP) for error in found)


def wrong_tensors(found: list[dict[str, float]], own: list[dict[str, float]]) -> list[str]:
    """The same for each tensor, since a small one's fault hides in the error of all."""
    return [
        name
        for name in own[0]
        if not is_rounding([errors[name] for errors in found], [errors[name] for errors in own])
    ]
