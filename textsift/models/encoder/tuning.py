"""Tuned layers, stored as their difference from the pretrained ones, in 8 bits. The word table is never stored."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from safetensors.torch import load, save
from torch import Tensor

from textsift.models.encoder.network import Bert
from textsift.models.encoder.pretrained import assembled, fingerprint

_STEPS = ".steps"


@dataclass(frozen=True)
class Tuning:
    base: str  # the fingerprint of the pretrained network
    content: bytes  # as a safetensors file

    @staticmethod
    def between(pretrained: Bert, layers: Mapping[str, Tensor]) -> "Tuning":
        """`layers` is the state of the tuned `Bert.layers`. Each row of a matrix has a step size of its own."""
        stored = {}
        for name, original in pretrained.layers.state_dict(prefix="layers.").items():
            difference = layers[name.removeprefix("layers.")].cpu().float() - original
            steps = (difference.abs().amax(-1, keepdim=True) / 127).clamp(1e-12)
            stored[name], stored[name + _STEPS] = (difference / steps).round().to(torch.int8), steps
        return Tuning(fingerprint(pretrained), save(stored))

    def applied(self, pretrained: Bert) -> Bert:
        """The same bits on every machine, as a product and a sum are each rounded exactly."""
        stored, weights = load(self.content), pretrained.state_dict()
        for name in weights.keys() & stored.keys():
            weights[name] = weights[name] + stored[name].float() * stored[name + _STEPS]
        tuned = assembled(pretrained.shape, weights)
        tuned.word_rows = pretrained.word_rows
        return tuned
