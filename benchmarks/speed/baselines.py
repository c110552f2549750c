"""What a team would write instead. Both run our three models, with the whole encoder for every post.

python -m benchmarks.speed.baselines plain|peer BOOTSTRAP GROUP INPUT OUTPUT DEVICE
"""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import confluent_kafka
import kafka
import torch
from transformers import AutoModel

from textsift.config.settings import STARTERS
from textsift.decision.policy import Policy
from textsift.decision.thresholds import thresholds_for
from textsift.models.bundle import BundleLoader
from textsift.models.device import choose_device
from textsift.models.encoder.encoder import Encoder, Packed
from textsift.models.encoder.network import Bert, Part, padding
from textsift.models.encoder.pretrained import BERT_NAMES, DEFAULT_LAYERS, DEFAULT_NAME
from textsift.models.engine import Engine, Request

Judge = Callable[[Sequence[bytes]], list[bytes]]


def tuned_layers(network: Bert) -> dict[str, torch.Tensor]:
    """Under the names that `transformers` gives them."""
    weights: dict[str, torch.Tensor] = {}
    for name, tensor in network.layers.state_dict().items():
        layer, ours, part = name.split(".")
        theirs = BERT_NAMES[ours].split()
        weights |= {f"{layer}.{each}.{part}": t for each, t in zip(theirs, tensor.chunk(len(theirs)), strict=True)}
    return weights


def through_transformers(
    encoder: Encoder, dtype: torch.dtype, size: int, sort: bool
) -> Callable[[Part, Packed], Packed]:
    device = encoder.device
    model = AutoModel.from_pretrained(DEFAULT_NAME, num_hidden_layers=DEFAULT_LAYERS, dtype=dtype).to(device).eval()
    model.encoder.layer.load_state_dict(tuned_layers(encoder.network))

    @torch.no_grad()
    def run(part: Part, tokens: Packed) -> Packed:
        order = tokens.lengths.argsort() if sort else torch.arange(len(tokens.lengths))
        states = []
        for some in map(tokens.take, order.split(size)):
            index, mask = (each.to(device) for each in padding(some.lengths))
            x = some.values.to(device)[index]
            x = model.embeddings(x) if part is Part.EARLY else x
            for layer in model.encoder.layer[slice(*part.value)]:
                x = layer(x, mask[:, None, None])
            states.append(x[mask])
        return Packed(torch.cat(states), tokens.lengths[order]).take(order.argsort())

    return run


def judge_for(which: str, device: torch.device) -> Judge:
    """On a CPU the peer gets our own fused float32 graph for ONNX Runtime, which is no slower than an exported one."""
    on_onnx = which == "peer" and device.type == "cpu"
    loader = BundleLoader(device, runtime="onnx" if on_onnx else "torch")
    bundles = {name: loader.open(source, early_exit=False) for name, source in STARTERS.items()}
    engine = Engine(bundles)
    policy = Policy(thresholds_for(None, {name: bundle.manifest for name, bundle in bundles.items()}))
    if not on_onnx:
        settings = (torch.float32, 32, False) if which == "plain" else (torch.float16, 256, True)
        encoder = bundles["spam"].encoder
        assert encoder
        vars(encoder)["run"] = through_transformers(encoder, *settings)
    engine.warm_up()

    def judge(values: Sequence[bytes]) -> list[bytes]:
        posts = [json.loads(value) for value in values]
        verdicts = map(policy.decide, engine.classify([Request(post["text"], STARTERS) for post in posts]))
        return [json.dumps(v.message(post["id"])).encode() for post, v in zip(posts, verdicts, strict=True)]

    return judge


def plain(judge: Judge, bootstrap: str, group: str, source: str, target: str) -> None:
    options: dict[str, Any] = {"group_id": group, "enable_auto_commit": False, "auto_offset_reset": "earliest"}
    consumer = kafka.KafkaConsumer(source, bootstrap_servers=bootstrap, **options)
    producer = kafka.KafkaProducer(bootstrap_servers=bootstrap)
    while True:
        if values := [record.value for records in consumer.poll(5000, 32).values() for record in records]:
            for verdict in judge(values):
                producer.send(target, verdict)
            producer.flush()
            consumer.commit()


def peer(judge: Judge, bootstrap: str, group: str, source: str, target: str) -> None:
    options: dict[str, Any] = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": bootstrap} | options)
    producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    consumer.subscribe([source])
    while True:
        if values := [message.value() or b"" for message in consumer.consume(512, 0.01) if not message.error()]:
            for verdict in judge(values):
                producer.produce(target, verdict)
            producer.flush()
            consumer.commit(asynchronous=True)


if __name__ == "__main__":
    which, *places, device = sys.argv[1:]
    {"plain": plain, "peer": peer}[which](judge_for(which, choose_device(device)), *places)
