"""Tunes the encoder's layers on moderation, spam and topic together, through small heads that are then thrown away."""

import copy
import logging
import random
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from starters.judgements import HARMS, LABELS, TOPICS
from starters.sources import Post
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.network import Bert
from textsift.models.text.normalise import normalise
from textsift.models.text.pieces import chunks
from textsift.train.fine_tuning import has_bfloat16

log = logging.getLogger(__name__)

_TOKENS = 768  # in a micro-batch
_MICRO_BATCHES = 4  # in a step; each is of one length, so a step needs several
_USUAL_POSTS = 80  # in a step
_MOST_PIECES = 8  # of one post
_LAYER_DECAY = 0.85  # each layer learns this much slower than the one above it
_HEAD_RATE = 1e-3
_TOPIC_WEIGHT, _ANCHOR_WEIGHT = 0.7, 2.0
# The rare harms would otherwise hardly move the encoder, and profanity needs no help.
_HARM_WEIGHTS = {"violence": 1.5, "self_harm": 1.5, "sexual": 1.3, "spam": 1.3, "harassment": 0.7, "profanity": 0.4}
_SMOOTHING = 0.004
_TRANSLATED = 0.12  # the share of posts in which tokens are swapped for their neighbours in other languages
_LEAST_LIKENESS = 0.42


@dataclass(frozen=True)
class Item:
    post: Post
    pieces: list[list[int]]


class Heads(nn.Module):
    """Each reads what its starter will: spam and topic the mean state, and the labels every token's by attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention, self.labels = nn.Linear(width, len(LABELS)), nn.Linear(width, len(LABELS))
        self.spam, self.topic = nn.Linear(width, 1), nn.Linear(width, len(TOPICS))
        for head in (self.labels, self.spam):
            nn.init.constant_(head.bias, -2.5)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """[pieces, tokens, width] states to [pieces, harms] logits."""
        shares = self.attention(states).masked_fill(~mask[..., None], -torch.inf).softmax(1)
        return torch.cat([(shares * self.labels(states)).sum(1), self.spam(_means(states, mask))], 1)


def _means(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _states(network: Bert, ids: Tensor, mask: Tensor) -> Tensor:
    """[pieces, tokens] to [pieces, tokens, width]. On a CPU, plain products train far faster than fused attention."""
    penalty = torch.where(mask, 0.0, -torch.inf)[:, None, None].to(network.norm.weight.dtype)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (x.unflatten(0, ids.shape).transpose(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
        return ((q @ k.mT + penalty).softmax(-1) @ v).transpose(1, 2).flatten(0, 1)

    places = torch.arange(ids.shape[1], device=ids.device).repeat(len(ids))
    return network.run(ids.flatten(), places, attend).unflatten(0, ids.shape).float()


def _translations(table: Tensor, items: Sequence[Item]) -> dict[int, list[int]]:
    """For each token of the posts, its neighbours in the word table that the posts hardly use.

    In a multilingual table those are its translations. Swapping them in keeps the layers from forgetting the
    languages that no corpus here is written in.
    """
    counts = Counter(token for item in items for piece in item.pieces for token in piece[1:-1])
    common = torch.tensor([token for token, count in counts.items() if count >= 8])
    directions = F.normalize(table - table.mean(0))
    found = {}
    for tokens in common.split(512):
        likeness, nearest = (directions[tokens] @ directions.T).index_fill(1, common, 0).topk(24)
        for token, alike, others in zip(tokens.tolist(), likeness, nearest, strict=True):
            if kept := others[alike >= _LEAST_LIKENESS].tolist():
                found[token] = kept
    return found


def _micro_batches(items: Sequence[Item]) -> list[list[Item]]:
    """Posts of one length and one number of pieces."""
    groups = defaultdict(list)
    for item in items:
        groups[len(item.pieces), _padded_length(item)].append(item)
    sized = ((group, max(1, _TOKENS // (pieces * length))) for (pieces, length), group in groups.items())
    return [group[start : start + size] for group, size in sized for start in range(0, len(group), size)]


def _padded_length(item: Item) -> int:
    longest = max(map(len, item.pieces))
    return longest + -longest % (2 if longest < 32 else 4 if longest < 64 else 8)


class Tuner:
    def __init__(self, encoder: Encoder) -> None:
        torch.manual_seed(0)
        self._encoder, self._device = encoder, encoder.device
        emulated = self._device.type == "cuda" and not has_bfloat16(self._device)
        self._original = copy.deepcopy(encoder.network).to(torch.float32 if emulated else torch.bfloat16)
        self._working = copy.deepcopy(self._original, {id(self._original.words): self._original.words})
        self._working.layers.requires_grad_(True)
        self.layers = copy.deepcopy(encoder.network.layers).float()  # the exact weights, which the steps change
        self.heads = Heads(encoder.width).to(self._device)

    def items(self, posts: Sequence[Post]) -> list[Item]:
        texts = (normalise(post.text) for post in posts)
        cut = ([text[start:end] for start, end in chunks(text)[:_MOST_PIECES]] for text in texts)
        return [Item(post, self._encoder.tokenizer.ids(pieces)) for post, pieces in zip(posts, cut, strict=True)]

    def _read(self, batch: Sequence[Item]) -> tuple[Tensor, Tensor]:
        pieces, length = [piece for item in batch for piece in item.pieces], _padded_length(batch[0])
        ids = torch.tensor([piece + [-1] * (length - len(piece)) for piece in pieces], device=self._device)
        return ids.clamp(0), ids >= 0

    def _loss(self, batch: Sequence[Item]) -> Tensor:
        ids, mask = self._read(batch)
        states, posts = _states(self._working, ids, mask), [item.post for item in batch]
        logits = self.heads(states, mask).unflatten(0, (len(batch), -1)).amax(1)  # a post is as bad as its worst piece
        truth = logits.new_tensor([[harm in post.harms for harm in HARMS] for post in posts])
        weights = logits.new_tensor(
            [[post.weight * _HARM_WEIGHTS.get(h, 1) * (h not in post.unknown) for h in HARMS] for post in posts]
        )
        loss = F.binary_cross_entropy_with_logits(
            logits, truth.clamp(_SMOOTHING / 8, 1 - _SMOOTHING), weights, reduction="sum"
        )
        topics = {row: list(TOPICS).index(post.topic) for row, post in enumerate(posts) if post.topic}
        if topics and len(ids) == len(batch):
            rows, classes = list(topics), torch.tensor(list(topics.values()), device=self._device)
            means = _means(states[rows], mask[rows])
            guesses = self.heads.topic(means)
            loss = loss + _TOPIC_WEIGHT * F.cross_entropy(guesses, classes, reduction="sum", label_smoothing=0.1)
            # Staying near the original's vector keeps the topics that no corpus names, for feedback to teach.
            original = _means(_states(self._original, ids[rows], mask[rows]), mask[rows])
            loss = loss + _ANCHOR_WEIGHT * (1 - F.cosine_similarity(means, original)).sum()
        return loss / _USUAL_POSTS

    def _steps(self, posts: Sequence[Post], draw: random.Random) -> list[list[list[Item]]]:
        items = self.items(posts)
        translations = _translations(self._encoder.network.words.weight.float().cpu(), items)
        for item in draw.sample(items, int(_TRANSLATED * len(items))):
            rate = draw.choice((0.3, 0.6, 0.9))
            for piece in item.pieces:
                piece[:] = [draw.choice(translations.get(t, [t])) if draw.random() < rate else t for t in piece]
        draw.shuffle(items)
        batches = _micro_batches(items)
        draw.shuffle(batches)
        return [batches[start : start + _MICRO_BATCHES] for start in range(0, len(batches), _MICRO_BATCHES)]

    def tune(self, epochs: Sequence[Sequence[Post]], rate: float) -> None:
        """The learning rate rises to `rate` and then falls to nothing, once over all the epochs."""
        draw = random.Random(0)
        steps = [step for posts in epochs for step in self._steps(posts, draw)]
        groups = [(layer, rate * _LAYER_DECAY**depth) for depth, layer in enumerate(reversed(self.layers))]
        optimiser = torch.optim.AdamW(
            [{"params": part.parameters(), "lr": lr} for part, lr in (*groups, (self.heads, _HEAD_RATE))],
            betas=(0.9, 0.99),
            weight_decay=0.0,
            fused=True,
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda i: min((i + 1) / 120, 1 - i / len(steps)))
        exact = [*self.layers.parameters(), *self.heads.parameters()]
        working = [*self._working.layers.parameters(), *self.heads.parameters()]

        def gradients(batch: Sequence[Item]) -> tuple[float, tuple[Tensor, ...]]:
            loss = self._loss(batch)
            return loss.item(), torch.autograd.grad(loss, working, materialize_grads=True)

        # A thread for each micro-batch is faster than all threads on each small operator.
        threads, started, losses = torch.get_num_threads(), time.monotonic(), []
        torch.set_num_threads(1)
        with ThreadPoolExecutor(threads) as pool:
            for number, step in enumerate(steps, 1):
                self._round_weights()
                values, parts = zip(*pool.map(gradients, step), strict=True)
                for parameter, first, *others in zip(exact, *parts, strict=True):
                    parameter.grad = sum(others, first).float()
                nn.utils.clip_grad_norm_(exact, 2.0, foreach=True)
                optimiser.step()
                schedule.step()
                losses.append(sum(values))
                if number % 100 == 0:
                    seconds = time.monotonic() - started
                    log.info("step %d of %d, %.0f s, loss %.3f", number, len(steps), seconds, sum(losses[-100:]) / 100)
        torch.set_num_threads(threads)

    def _round_weights(self) -> None:
        self._working.layers.load_state_dict(self.layers.state_dict())
