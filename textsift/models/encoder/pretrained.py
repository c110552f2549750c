"""Reads a BERT-family model, from the model hub or a folder, into our own network."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from textsift.errors import UsageError
from textsift.models.encoder.network import Bert, Shape
from textsift.models.encoder.tokenizer import General, Tokenizer, as_unigram
from textsift.models.encoder.word_rows import WordRows
from textsift.models.manifest import file_hash

DEFAULT_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_LAYERS = 6
# What every release has used of it. A fingerprint covers neither the tokenizer nor the whole word table.
DEFAULT_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_DEFAULT_FILES = {
    "config.json": "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
    "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
}

_WORDS = "embeddings.word_embeddings.weight"
BERT_NAMES = {
    "layer": "encoder.layer",
    "qkv": "attention.self.query attention.self.key attention.self.value",
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "down_norm": "output.LayerNorm",
}
_DISTILBERT_NAMES = {
    "layer": "transformer.layer",
    "qkv": "attention.q_lin attention.k_lin attention.v_lin",
    "mix": "attention.out_lin",
    "mix_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "down_norm": "output_layer_norm",
}
_FAMILIES = {"bert": BERT_NAMES, "roberta": BERT_NAMES, "xlm-roberta": BERT_NAMES, "distilbert": _DISTILBERT_NAMES}


def read_pretrained(source: str, layers: int | None) -> tuple[Bert, Tokenizer]:
    """The first `layers` layers of a model (or all that it has), and its tokenizer. May download."""
    try:
        try:
            return _read(source, layers, local_files_only=True)
        except OSError:
            if Path(source).is_dir():
                raise
            return _downloaded(source, layers)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise UsageError(
            f"cannot load the encoder {source}: {_cause(error)}. Give --encoder a folder that holds the model."
        ) from error


def _downloaded(source: str, layers: int | None) -> tuple[Bert, Tokenizer]:
    try:
        return _read(source, layers, local_files_only=False)
    except UsageError:
        raise
    except Exception as error:  # the hub's client lets through the errors of each library that it transfers with
        raise UsageError(
            f"cannot download the encoder {source}: {_cause(error)}. Check its name, the network and the free disk "
            "space, and try again; or give --encoder a folder that holds the model."
        ) from error


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _read(source: str, layers: int | None, local_files_only: bool) -> tuple[Bert, Tokenizer]:
    from transformers import AutoConfig

    own_folder = Path(source).is_dir()
    if default := source == DEFAULT_NAME:
        source = _verified_default(local_files_only)
    config = AutoConfig.from_pretrained(source, local_files_only=local_files_only)
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    if config.model_type not in _FAMILIES or activation != "gelu":
        raise UsageError(
            f"the encoder {source} is a {config.model_type} model with {activation} activations; "
            f"use one of {', '.join(_FAMILIES)} with gelu"
        )
    config.num_hidden_layers = min(layers or config.num_hidden_layers, config.num_hidden_layers)
    network = _converted(_weights(source, config, local_files_only, own_folder), config)
    if default:
        network.word_rows = WordRows(Path(source, "model.safetensors"), _WORDS)
    tokenizer = _tokenizer(source, network.shape.positions, local_files_only)
    # With no file to read, `transformers` makes a tokenizer that knows only its special tokens, and says nothing.
    if not network.shape.vocabulary / 2 < tokenizer.size <= network.shape.vocabulary:
        raise OSError(
            f"its tokenizer knows {tokenizer.size} tokens and its weights {network.shape.vocabulary}, "
            "so tokenizer.json is missing or belongs to another model."
        )
    return network, tokenizer


def _verified_default(local_files_only: bool) -> str:
    """The folder in the hub's cache that holds the pinned revision, whole."""
    from huggingface_hub import hf_hub_download

    for name, expected in _DEFAULT_FILES.items():
        path = Path(hf_hub_download(DEFAULT_NAME, name, revision=DEFAULT_REVISION, local_files_only=local_files_only))
        if file_hash(path) != expected:
            raise UsageError(f"the encoder's file {path.resolve()} is damaged; delete it, and it is downloaded again")
    return str(path.parent)


def _tokenizer(source: str, most: int, local_files_only: bool) -> Tokenizer:
    from transformers.utils import cached_file

    with suppress(OSError):  # older checkpoints have their vocabulary in other files
        file = cached_file(source, "tokenizer.json", local_files_only=local_files_only)
        if file and (unigram := as_unigram(Path(file), most)):
            return unigram
    from transformers import AutoTokenizer

    return General(AutoTokenizer.from_pretrained(source, local_files_only=local_files_only).backend_tokenizer, most)


def _weights(source: str, config: Any, local_files_only: bool, own_folder: bool) -> dict[str, Tensor]:
    """Under the names of the bare model. Importing transformers' own networks would cost 4 s and 200 MB."""
    from transformers.utils import cached_file

    try:
        file = cached_file(source, "model.safetensors", local_files_only=local_files_only)
        # Copying over a mapped file kills the process. The hub's cache never changes a file, but people do.
        stored = load(Path(file).read_bytes()) if own_folder else _mapped(str(file))
    except OSError:  # older and larger checkpoints come in other files
        from transformers import AutoModel

        stored = AutoModel.from_pretrained(source, config=config, local_files_only=local_files_only).state_dict()
    prefix = config.model_type.removeprefix("xlm-") + "."
    return {
        name.removeprefix(prefix).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor.float()
        for name, tensor in stored.items()
    }


def _mapped(file: str) -> dict[str, Tensor]:
    """The embeddings get a mapping of their own, so that the layers' leaves memory once tuned ones replace them."""
    return load_file(file) | {name: tensor for name, tensor in load_file(file).items() if "embeddings." in name}


def _converted(theirs: dict[str, Tensor], config: Any) -> Bert:
    names = dict(_FAMILIES[config.model_type])
    prefix = names.pop("layer")
    places = theirs["embeddings.position_embeddings.weight"]
    if "roberta" in config.model_type:  # it counts positions from after the padding id
        places = places[config.pad_token_id + 1 :]
    if (segments := theirs.get("embeddings.token_type_embeddings.weight")) is not None:
        places = places + segments[0]
    ours = {"words.weight": theirs[_WORDS], "places.weight": places}
    for part in ("weight", "bias"):
        ours[f"norm.{part}"] = theirs[f"embeddings.LayerNorm.{part}"]
        for i in range(config.num_hidden_layers):
            for name, sources in names.items():
                parts = [theirs[f"{prefix}.{i}.{source}.{part}"] for source in sources.split()]
                ours[f"layers.{i}.{name}.{part}"] = torch.cat(parts) if len(parts) > 1 else parts[0]
    shape = Shape(
        vocabulary=len(ours["words.weight"]),
        positions=len(places),
        width=config.hidden_size,
        heads=config.num_attention_heads,
        inner=len(ours["layers.0.up.bias"]),
        layers=config.num_hidden_layers,
        epsilon=getattr(config, "layer_norm_eps", 1e-12),
    )
    return assembled(shape, ours)


class _Uninitialised(TorchFunctionMode):
    """Skips the random initialisation of new modules. On the meta device it would import SymPy, which takes 20 MB."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if getattr(func, "__module__", "") == "torch.nn.init" else func(*args, **kwargs or {})


def assembled(shape: Shape, weights: dict[str, Tensor]) -> Bert:
    """A frozen network around these very tensors, so that a mapped file is read only where it is used."""
    with torch.device("meta"), _Uninitialised():
        network = Bert(shape)
    network.load_state_dict(weights, assign=True)
    return network.eval().requires_grad_(False)


def fingerprint(network: Bert) -> str:
    """Tells one set of weights from another. It samples the word table, most of which is otherwise never read."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        sample = tensor[:: max(1, len(tensor) // 256)] if name == "words.weight" else tensor
        digest.update(name.encode() + sample.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]
