"""Trains the encoder's layers together with a model that has already learned from their frozen states."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from textsift.models.batch import Batch, pieces_of
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.model import Model
from textsift.train.dataset import Dataset, shuffled_batches
from textsift.train.progress import track

_BATCH = 32
_MOST_PIECES = 8  # of one text; the activations of more would not fit in memory
_ENCODER_RATE, _MODEL_RATE = 5e-5, 2e-4


def has_bfloat16(device: torch.device) -> bool:
    """Many processors, and cards before Ampere, only emulate it, which is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def fine_tune(
    model: Model, encoder: Encoder, dataset: Dataset, loss: Callable[[Any, Dataset], Tensor], epochs: int
) -> Encoder:
    """Returns the tuned encoder, and leaves the given one as it was.

    The word table stays frozen: most of its words are not in the training rows, and would fall out of step.
    """
    network = copy.deepcopy(encoder.network).float()
    network.layers.requires_grad_(True)
    # The spam network's n-gram table has sparse gradients, and nothing more to learn.
    head = [parameter for name, parameter in model.named_parameters() if name != "sparse"]
    optimiser = torch.optim.AdamW([{"params": list(network.layers.parameters())}, {"params": head}])
    lengths = torch.tensor([len(text) for text in dataset.batch.texts])
    batches = [rows.tolist() for _ in range(epochs) for rows in shuffled_batches(lengths, _BATCH)]
    mixed = dataset.device.type == "cuda" and has_bfloat16(dataset.device)
    network.train()
    model.train()
    for step, rows in enumerate(track(batches, "Fine-tuning")):
        done = (step + 1) / len(batches)
        for group, rate in zip(optimiser.param_groups, (_ENCODER_RATE, _MODEL_RATE), strict=True):
            group["lr"] = rate * min(done / 0.1, 1.01 - done)
        texts, spans = (
            [dataset.batch.texts[row] for row in rows],
            [dataset.batch.spans[row][:_MOST_PIECES] for row in rows],
        )
        tokens = encoder.tokenize(pieces_of(texts, spans))
        with torch.autocast("cuda", torch.bfloat16, enabled=mixed):
            states = network(tokens.values, tokens.lengths)
        batch = Batch(texts, spans, Packed(states.float(), tokens.lengths))
        loss(model, Dataset([dataset.examples[row] for row in rows], batch, dataset.labels, dataset.device)).backward()
        torch.nn.utils.clip_grad_norm_([*network.layers.parameters(), *head], 1.0)
        optimiser.step()
        network.zero_grad()
        model.zero_grad()
    model.eval()
    # Rounded as the bundle will store it, so that calibration sees the weights that serving does.
    network.eval().requires_grad_(False).half().float()
    return Encoder(encoder.name, network, encoder.tokenizer, dataset.device, standalone=True)
