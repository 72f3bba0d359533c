"""Moves a network's biases so that, on one batch, no ReLU's input lies near zero.

An input that rounding carries across zero changes the gradient far more than a subtle fault does,
and among a million inputs there is nearly always one. With none, the two can be told apart.
"""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

RELUS = (torch.relu, torch.relu_, Tensor.relu, Tensor.relu_, nn.functional.relu)
NEIGHBOURS = 64


def widest_gaps(values: Tensor) -> Tensor:
    """For each channel, the middle of the widest gap among the values that are nearest to zero."""
    rows = values.transpose(0, 1).flatten(1)
    nearest = rows.abs().topk(min(NEIGHBOURS, rows.shape[1]), largest=False).indices
    ordered = rows.gather(1, nearest).sort().values
    widest = ordered.diff().argmax(1, keepdim=True)
    return ((ordered.gather(1, widest) + ordered.gather(1, widest + 1)) / 2).squeeze(1)


class Shifting(TorchFunctionMode):
    """The latest layer with a bias adds to each ReLU's input, in all networks that are compared."""

    bias: Tensor

    def note(self, module: nn.Module, *_: object) -> None:
        self.bias = module.bias

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in RELUS and args[0].min() < 0:  # a ReLU may follow another
            shift = widest_gaps(args[0])
            self.bias -= shift
            args[0].sub_(shift.view(-1, *[1] * (args[0].dim() - 2)))
        return func(*args, **(kwargs or {}))


def avoid_corners(model: nn.Module, inputs: Tensor) -> None:
    exact = copy.deepcopy(model).double()
    shifting = Shifting()
    for module in exact.modules():
        if getattr(module, "bias", None) is not None:
            module.register_forward_pre_hook(shifting.note)
    with torch.no_grad():
        with shifting:
            exact(inputs.double())
        for own, shifted in zip(model.parameters(), exact.parameters(), strict=True):
            own.copy_(shifted)
