from itertools import permutations

import pytest
import torch

from textsift.models.labels.attention import Positions
from textsift.models.labels.decoder import Decoder
from textsift.models.labels.search import beam_search

LABELS, TEXTS = 4, 5


@pytest.fixture(params=["inside", "learned", "outside"])
def decoder_and_memory(request):
    torch.manual_seed(0)
    places, steps = Positions(request.param, 6, 10), Positions(request.param, LABELS + 1, 10)
    decoder = Decoder(LABELS, 10, 3, 2, 0.1, places, steps).eval().requires_grad_(False)  # 3 heads do not divide 10
    decoder.out.weight *= 4
    mask = torch.arange(6) < torch.tensor([6, 1, 3, 6, 2])[:, None]
    return decoder, decoder.remember(3 * torch.randn(TEXTS, 6, 10), mask)


def chance_of(decoder, memory, sequence):
    """By the uncached forward pass."""
    logits = decoder(torch.tensor([[LABELS, *sequence]] * TEXTS), memory)
    chance = torch.ones(TEXTS)
    for step, label in enumerate([*sequence, LABELS]):
        logits[:, step, list(sequence[:step])] = -torch.inf
        chance *= logits[:, step].softmax(1)[:, label]
    return chance


def test_a_wide_beam_equals_exhaustive_search(decoder_and_memory):
    decoder, memory = decoder_and_memory
    sequences = [s for size in range(LABELS + 1) for s in permutations(range(LABELS), size)]
    chances = torch.stack([chance_of(decoder, memory, sequence) for sequence in sequences], 1)
    holds = torch.tensor([[label in sequence for label in range(LABELS)] for sequence in sequences])
    found = beam_search(decoder.step, memory, LABELS, width=24, most=LABELS, floor=0)
    torch.testing.assert_close(chances.sum(1), torch.ones(TEXTS))
    assert torch.equal(found.best, holds[chances.argmax(1)])
    torch.testing.assert_close(found.marginals, chances @ holds.float())


def test_a_narrow_beam_finds_the_same_alone_and_in_a_batch(decoder_and_memory):
    decoder, memory = decoder_and_memory
    together = beam_search(decoder.step, memory, LABELS, width=2, most=3, floor=0.1)
    for row in range(TEXTS):
        alone = beam_search(decoder.step, [part[[row]] for part in memory], LABELS, width=2, most=3, floor=0.1)
        assert torch.equal(alone.best[0], together.best[row])
        torch.testing.assert_close(alone.marginals[0], together.marginals[row])
