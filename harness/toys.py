"""Small made-up corpora, and a small random encoder, for whatever needs neither the hub nor much time."""

import json
import random
import string
from pathlib import Path
from typing import Any

import torch

from textsift.data.examples import Example
from textsift.models.bundle import BundleLoader
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.pretrained import read_pretrained
from textsift.models.encoder.tuning import Tuning
from textsift.train.training import TrainingConfig, train

THEMES = {
    "sports": "goal match coach league striker referee stadium 足球 比赛 冠军".split(),
    "food": "pasta recipe oven garlic dinner spicy kitchen 面条 好吃 厨房".split(),
    "tech": "laptop chip software server battery screen update 手机 芯片 软件".split(),
}
PETS = "puppy kitten leash paws hamster parrot vet 小狗 猫咪 宠物".split()
SPAM = "free prize winner claim cash offer bonus 发票 优惠 中奖".split()
FILLER = "today we saw that again really with some very nice 今天 觉得".split()


def sentence(draw: random.Random, *vocabularies: list[str]) -> str:
    words = [word for vocabulary in vocabularies for word in draw.sample(vocabulary, 3)] + draw.sample(FILLER, 3)
    draw.shuffle(words)
    return " ".join(words)


def examples(kind: str, count: int = 300, seed: int = 0) -> list[Example]:
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        themes = draw.sample(sorted(THEMES), draw.choice([0, 1, 1, 2]) if kind == "labels" else 1)
        if kind != "spam":
            rows.append(Example(sentence(draw, *(THEMES[theme] for theme in themes)), tuple(themes)))
        elif draw.random() < 0.4:
            rows.append(Example(sentence(draw, SPAM), ("spam",)))
        else:
            rows.append(Example(sentence(draw, THEMES[themes[0]]), ("ham",)))
    return rows


def write_examples(path: Path, kind: str, count: int = 300, seed: int = 0) -> Path:
    rows = examples(kind, count, seed)
    records = [{"text": e.text} | ({"labels": e.labels} if kind == "labels" else {"label": e.labels[0]}) for e in rows]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_encoder(folder: Path, family: str = "bert", seed: int = 0, layers: int = 2) -> Path:
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    words = [word for vocabulary in (*THEMES.values(), PETS, SPAM, FILLER) for word in vocabulary]
    pieces = [piece for word in words for piece in ([word] if word.isascii() else word)]
    letters = [*string.ascii_lowercase, "0", *(f"##{letter}" for letter in string.ascii_lowercase + "0")]
    tokens = list(dict.fromkeys(["[CLS]", "[PAD]", "[SEP]", "[UNK]", *pieces, *letters, *string.punctuation]))
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 64}
    config = AutoConfig.for_model(
        family,
        vocab_size=len(tokens),
        hidden_size=48,
        num_hidden_layers=layers,
        num_attention_heads=2,
        pad_token_id=1,
        **inner,
    )
    torch.manual_seed(seed)
    model = AutoModel.from_config(config)
    model.embeddings.word_embeddings.weight.data *= 5  # so that words, not positions, dominate its states
    model.save_pretrained(folder)
    return folder


# Options that keep the models small and quick.
SMALL: dict[str, dict[str, Any]] = {
    "spam": {"ngrams": 3000},
    "labels": {"width": 16, "heads": 2, "rate": 0.01},
    "topic": {"rank": 8, "most_units": 40},
}


def tuned_encoder(folder: Path) -> Encoder:
    """The encoder in a folder, with its layers moved at random."""

    network, tokenizer = read_pretrained(str(folder), None)
    torch.manual_seed(0)
    tuning = Tuning.between(
        network, {n: t + 0.01 * torch.randn_like(t) for n, t in network.layers.state_dict().items()}
    )
    return Encoder(str(folder), tuning.applied(network), tokenizer, torch.device("cpu"), tuning)


def write_bundles(folder: Path, encoder: Path) -> dict[str, Path]:

    loader = BundleLoader(torch.device("cpu"))
    for kind, options in SMALL.items():
        train(TrainingConfig(kind, options=options, encoder=str(encoder)), examples(kind), loader).save(
            folder / kind, ["made up"]
        )
    return {kind: folder / kind for kind in SMALL}
