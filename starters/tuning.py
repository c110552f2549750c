"""Tunes an encoder's layers on moderation, spam and topic together, through small heads that are never served."""

import copy
import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from starters.batching import Item, items_of, micro_batches, padded
from starters.judgements import HARMS, LABELS, TOPICS
from starters.sources import Post
from starters.translation import translate_some
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import EARLY_LAYERS, Bert, padding
from textsift.train.fine_tuning import has_bfloat16

log = logging.getLogger(__name__)

_MICRO_BATCHES = 4  # in a step; each is of one length, so a step needs several
_USUAL_POSTS = 100  # in a step
_HEAD_RATE = 2e-3
_HEAD_START = 30  # steps in which only the heads learn, since their first guesses would mislead the layers
_TOPIC_WEIGHT, _ANCHOR_WEIGHT = 0.7, 2.0
# The student learns to answer after the early layers too, so that easy posts can leave it early.
_EARLY_WEIGHT = 0.35
# The rare harms would otherwise hardly move the encoder, and profanity needs no help.
_HARM_WEIGHTS = {"violence": 1.5, "self_harm": 1.5, "sexual": 1.3, "spam": 1.3, "harassment": 0.8, "profanity": 0.3}
_SMOOTHING = 0.004
_SECONDS_BETWEEN_CHECKPOINTS = 600


@dataclass(frozen=True)
class Schedule:
    rate: float  # of the top layer
    layer_decay: float  # each layer learns this much slower than the one above it
    frozen: int = 0  # the lowest layers, which do not learn
    served: bool = True  # whether it learns all that a served encoder needs, or only the harms
    temperature: float = 1.0  # above 1, it learns more from how a teacher ranks the posts that are nearly harmless


class Heads(nn.Module):
    """Each reads what its starter will: spam and topic the mean state, and the labels every token's by attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention, self.labels = nn.Linear(width, len(LABELS)), nn.Linear(width, len(LABELS))
        self.spam, self.topic = nn.Linear(width, 1), nn.Linear(width, len(TOPICS))
        for head in (self.labels, self.spam):
            nn.init.constant_(head.bias, -3.0)

    def forward(self, states: Tensor, mask: Tensor, posts: int) -> Tensor:
        """[pieces, tokens, width] states to [posts, harms] logits. A post is as bad as its worst piece."""
        shares = self.attention(states).masked_fill(~mask[..., None], -torch.inf).softmax(1)
        logits = torch.cat([(shares * self.labels(states)).sum(1), self.spam(_means(states, mask))], 1)
        return logits.unflatten(0, (posts, -1)).amax(1)


def _means(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _states(network: Bert, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """[pieces, tokens] to the early and the last [pieces, tokens, width] states."""
    penalty = torch.where(mask, 0.0, -torch.inf)[:, None, None].to(network.norm.weight.dtype)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:  # on a CPU this trains far faster than fused attention
        q, k, v = (x.unflatten(0, ids.shape).transpose(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
        return ((q @ k.mT + penalty).softmax(-1) @ v).transpose(1, 2).flatten(0, 1)

    states = [network.embed(ids.flatten(), torch.arange(ids.shape[1], device=ids.device).repeat(len(ids)))]
    for layer in network.layers:
        states.append(layer(states[-1], attend))
    return states[EARLY_LAYERS].unflatten(0, ids.shape).float(), states[-1].unflatten(0, ids.shape).float()


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    """A thread for each micro-batch is faster than all threads on each small operator."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    with ThreadPoolExecutor(count) as pool:
        yield pool
    torch.set_num_threads(count)


class Tuner:
    def __init__(self, encoder: Encoder, schedule: Schedule) -> None:
        torch.manual_seed(0)
        self._encoder, self._device, self._schedule = encoder, encoder.device, schedule
        self._original = copy.deepcopy(encoder.network).to(
            torch.bfloat16 if has_bfloat16(self._device) else torch.float32
        )
        self._working = copy.deepcopy(self._original, {id(self._original.words): self._original.words})
        self._working.layers[schedule.frozen :].requires_grad_(True)
        self.layers = copy.deepcopy(encoder.network.layers).float()  # the exact weights, which the steps change
        self._heads = nn.ModuleList(Heads(encoder.width) for _ in ("early", "last")).to(self._device)
        self.learned = nn.ModuleDict({"layers": self.layers, "heads": self._heads})

    def _loss(self, batch: Sequence[Item]) -> Tensor:
        (ids, mask), posts = padded(batch, self._device), [item.post for item in batch]
        targets = torch.tensor([[post.target(harm) for harm in HARMS] for post in posts], device=self._device)
        weights = targets.new_tensor([[post.weight * _HARM_WEIGHTS.get(h, 1) for h in HARMS] for post in posts])
        weights, targets = weights * ~targets.isnan(), targets.nan_to_num().clamp(_SMOOTHING / 8, 1 - _SMOOTHING)
        served, temperature = self._schedule.served, self._schedule.temperature
        weights, targets = weights * temperature, (targets.logit() / temperature).sigmoid()
        rows = [row for row, post in enumerate(posts) if post.topic and served and len(ids) == len(batch)]
        topics = torch.tensor([list(TOPICS).index(str(posts[row].topic)) for row in rows], device=self._device)
        loss, exits = targets.new_zeros(()), _states(self._working, ids, mask)
        for states, heads, weight in zip(exits, self._heads, (_EARLY_WEIGHT * served, 1.0), strict=True):
            assert isinstance(heads, Heads)
            if weight:
                logits = heads(states, mask, len(batch))
                loss = loss + weight * F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
            if rows:
                guesses = heads.topic(_means(states[rows], mask[rows]))
                loss = loss + weight * _TOPIC_WEIGHT * F.cross_entropy(
                    guesses, topics, None, reduction="sum", label_smoothing=0.1
                )
        if rows:  # staying near the original's vector keeps the topics that no corpus names, for feedback to teach
            original = _means(_states(self._original, ids[rows], mask[rows])[1], mask[rows])
            loss = loss + _ANCHOR_WEIGHT * (1 - F.cosine_similarity(_means(exits[1][rows], mask[rows]), original)).sum()
        return loss / _USUAL_POSTS

    def _steps(self, epochs: Sequence[Sequence[Post]]) -> list[list[list[Item]]]:
        draw, steps = random.Random(0), []
        itemised = [items_of(posts, self._encoder.tokenizer) for posts in epochs]
        if self._schedule.served:
            translate_some(self._encoder, [item for items in itemised for item in items], draw)
        for items in itemised:
            draw.shuffle(items)
            batches = micro_batches(items)
            draw.shuffle(batches)
            steps += [batches[start : start + _MICRO_BATCHES] for start in range(0, len(batches), _MICRO_BATCHES)]
        return steps

    def tune(self, epochs: Sequence[Sequence[Post]], checkpoint: Path) -> None:
        """The learning rate rises and then falls to nothing, once over all the epochs. It resumes from a checkpoint."""
        steps, schedule = self._steps(epochs), self._schedule
        exact, working = self.layers[schedule.frozen :], self._working.layers[schedule.frozen :]
        groups = [(layer, schedule.rate * schedule.layer_decay**depth) for depth, layer in enumerate(reversed(exact))]
        groups.append((self._heads, _HEAD_RATE))
        optimiser = torch.optim.AdamW(
            [{"params": part.parameters()} for part, _ in groups], betas=(0.9, 0.99), weight_decay=0.0, fused=True
        )
        done = 0
        if checkpoint.exists():
            done, weights, moments = torch.load(checkpoint)
            self.learned.load_state_dict(weights)
            optimiser.load_state_dict(moments)
        parameters, copies = ([*layers.parameters(), *self._heads.parameters()] for layers in (exact, working))

        def gradients(batch: Sequence[Item]) -> tuple[float, tuple[Tensor, ...]]:
            loss = self._loss(batch)
            return loss.item(), torch.autograd.grad(loss, copies, materialize_grads=True)

        started = saved = time.monotonic()
        losses = []
        with _threads() as pool:
            for number, step in enumerate(steps[done:], done + 1):
                rise, fall = max(number - _HEAD_START, 0) / min(100, len(steps) / 12), 1 - (number - 1) / len(steps)
                for group, (part, rate) in zip(optimiser.param_groups, groups, strict=True):
                    group["lr"] = rate * (fall if part is self._heads else min(rise, fall))
                self._working.layers.load_state_dict(self.layers.state_dict())
                values, parts = zip(*pool.map(gradients, step), strict=True)
                for parameter, first, *others in zip(parameters, *parts, strict=True):
                    parameter.grad = sum(others, first).float()
                nn.utils.clip_grad_norm_(parameters, 2.0, foreach=True)
                optimiser.step()
                losses.append(sum(values))
                if number % 25 == 0:
                    seconds = time.monotonic() - started
                    log.info("step %d of %d, %.0f s, loss %.3f", number, len(steps), seconds, sum(losses[-25:]) / 25)
                if time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    draft, saved = checkpoint.with_suffix(".draft"), time.monotonic()
                    torch.save((number, self.learned.state_dict(), optimiser.state_dict()), draft)
                    draft.replace(checkpoint)

    def scorer(self) -> Callable[[Sequence[Post]], Tensor]:
        """From posts to [posts, harms] logits, by the layers as they are now. A CPU uses 8 bits, at twice the speed."""
        network = copy.deepcopy(self._encoder.network, {id(self._encoder.network.words): self._encoder.network.words})
        network.layers.load_state_dict(self.layers.state_dict())
        encoder = Encoder(self._encoder.name, network, self._encoder.tokenizer, self._device)
        if self._device.type == "cpu":
            encoder.use("int8")

        @torch.inference_mode()
        def score(batch: Sequence[Item]) -> Tensor:
            ids, mask = padded(batch, torch.device("cpu"))
            lengths = mask.sum(1)
            states = encoder.run_stages(Packed(ids[mask], lengths)).values.float()
            index, mask = (part.to(self._device) for part in padding(lengths))
            logits: Tensor = self._heads[1](states[index], mask, len(batch))
            return logits.cpu()

        def scores(posts: Sequence[Post]) -> Tensor:
            items = items_of(posts, encoder.tokenizer)
            batches = micro_batches(items)
            rows = {id(item): row for row, item in enumerate(item for batch in batches for item in batch)}
            return torch.cat(list(map(score, batches)))[[rows[id(item)] for item in items]]

        return scores
