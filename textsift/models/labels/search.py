"""Beam search over label sequences, for a whole batch at once."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from textsift.models.labels.decoder import Memory, Past

Step = Callable[[Tensor, int, Memory, Past], tuple[Tensor, Past]]

# A sequence less likely than this is not continued, so no score can be out by more than a few times as much.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Found:
    best: Tensor  # [texts, labels] the labels of the likeliest finished sequence
    marginals: Tensor  # [texts, labels] the probability that the sequence holds each label


def beam_search(step: Step, memory: Memory, labels: int, width: int, most: int, floor: float = NEGLIGIBLE) -> Found:
    """Searches sequences of up to `most` labels, none of them twice.

    Each prefix on the beam adds P(prefix) * P(label | prefix) to every label's marginal. So all labels get a
    probability, which is exact when the beam is wide enough for every prefix.
    """
    device, count = memory[0].device, len(memory[0])
    marginals = torch.zeros(count, labels, device=device)
    best = torch.zeros(count, labels, dtype=torch.bool, device=device)
    best_chance = torch.zeros(count, device=device)
    rows = torch.arange(count, device=device)  # the texts still being searched
    chances = torch.ones(count, 1, device=device)  # [rows, beams]
    emitted = torch.zeros(count, 1, labels + 1, dtype=torch.bool, device=device)
    last = torch.full((count, 1), labels, device=device)
    past: Past = []
    for index in range(most + 1):
        logits, past = step(last, index, memory, past)
        onward = chances[..., None] * logits.masked_fill(emitted, -torch.inf).softmax(-1)
        ended, beam = onward[..., labels].max(1)
        better = ended > best_chance[rows]
        finished = emitted[torch.arange(len(rows), device=device), beam, :labels]
        best[rows] = torch.where(better[:, None], finished, best[rows])
        best_chance[rows] = torch.maximum(ended, best_chance[rows])
        if index == most:
            break
        marginals[rows] += onward[..., :labels].sum(1)
        candidates = onward[..., :labels].flatten(1)
        chances, picks = candidates.topk(min(width, candidates.shape[1]))
        chances = chances * (chances > floor)
        live = (chances[:, 0] > 0).nonzero()[:, 0]
        if not len(live):
            break
        if len(live) < len(rows):
            rows, chances, picks, memory = rows[live], chances[live], picks[live], [part[live] for part in memory]
        parents, last = picks // labels, picks % labels
        past = [part[live[:, None], parents] for part in past]
        emitted = emitted[live[:, None], parents].scatter(2, last[..., None], True)
    return Found(best, marginals.clamp(max=1))
