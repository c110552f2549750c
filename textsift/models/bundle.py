"""A trained model as an immutable folder: a JSON manifest, and safetensors."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import numpy as arrays
from safetensors.torch import load, save

from textsift.errors import UsageError
from textsift.models.corrections.model import CorrectedModel, frozen_part
from textsift.models.encoder.encoder import Encoder
from textsift.models.encoder.store import EncoderStore, stored_encoder
from textsift.models.gpu.self_check import SelfCheck
from textsift.models.labelled.anchors import Anchors
from textsift.models.labelled.exit import Exits
from textsift.models.manifest import (
    NAME,
    Manifest,
    PolicyEntry,
    check_files,
    file_hash,
    locate,
    read_manifest,
    require_unused,
)
from textsift.models.model import Model, model_class
from textsift.models.text import normalise

_WEIGHTS, _VOCABULARY = "model.safetensors", "vocabulary.json"
_ANCHORS, _CORRECTIONS, _EXIT = "anchors.safetensors", "corrections.safetensors", "exit.safetensors"


@dataclass(frozen=True)
class Bundle:
    """An opened bundle."""

    model: Model
    encoder: Encoder | None
    manifest: Manifest
    version: str  # the digest, and after online learning `digest.epoch+updates`


class BundleLoader:
    """Opens bundles on one device.

    loader = BundleLoader(torch.device("cpu"))
    spam, topic = loader.open("starter:spam"), loader.open("starter:topic")
    assert spam.encoder is topic.encoder
    """

    def __init__(
        self,
        device: torch.device,
        encoder_folder: str | None = None,
        runtime: str = "torch",
        self_check: SelfCheck | None = None,
    ) -> None:
        self.self_check = self_check or SelfCheck()
        self.device = device
        self.encoders = EncoderStore(device, encoder_folder, self.self_check)
        self._runtime = runtime

    def open(self, source: str | Path, early_exit: bool = True) -> Bundle:
        """Without its early exits, if it has any, the model reads the whole encoder for every text."""
        folder = locate(source)
        manifest, digest = read_manifest(folder)
        check_files(folder, manifest)
        if manifest.text_version not in normalise.VERSIONS:
            raise UsageError(f"the bundle {folder} prepares text by version {manifest.text_version}; upgrade textsift")
        kind = model_class(manifest.kind)
        try:
            options = kind.options_type.model_validate({**kind.options_type.when_absent, **manifest.options})
            vocabulary = json.loads((folder / _VOCABULARY).read_bytes())
            labels = [label for label in manifest.labels if label not in manifest.learned_labels]
            model = kind(options, labels, vocabulary, manifest.encoder.width if manifest.encoder else 0)
            model.restore(load((folder / _WEIGHTS).read_bytes()))
            if _ANCHORS in manifest.files:
                model.anchors = Anchors.from_arrays(arrays.load((folder / _ANCHORS).read_bytes()))
            if _EXIT in manifest.files and (early_exit or _CORRECTIONS in manifest.files):  # those were fitted to them
                model.exits = Exits.restored(load((folder / _EXIT).read_bytes()), model.anchors)
        except (OSError, ValueError, RuntimeError, KeyError) as error:
            cause = " ".join(str(error).split())[:200]
            raise UsageError(f"the bundle {folder} is damaged: its manifest does not fit its files: {cause}") from error
        model.thresholds, model.text_version = manifest.thresholds, manifest.text_version
        encoder = self.encoders.of_bundle(manifest.encoder, folder) if manifest.encoder else None
        if encoder:
            encoder.use(self._runtime)
        model.to(self.device).eval().requires_grad_(False)
        if self._runtime != "torch":
            model.prepare_to_serve(self.self_check)
        if _CORRECTIONS in manifest.files:
            model = CorrectedModel(model, manifest.labels, arrays.load((folder / _CORRECTIONS).read_bytes()))
        return Bundle(model, encoder, manifest, digest)


def write_bundle(
    folder: Path,
    model: Model,
    encoder: Encoder | None,
    training: dict[str, Any],
    scores: dict[str, Any],
    policy: list[PolicyEntry] | None = None,
) -> None:
    """Writes the whole folder, or nothing."""
    require_unused(folder)
    entry, files = stored_encoder(encoder) if encoder else (None, {})
    files |= {_WEIGHTS: save(model.stored()), _VOCABULARY: json.dumps(model.vocabulary, ensure_ascii=False).encode()}
    if model.anchors:
        files[_ANCHORS] = arrays.save(model.anchors.arrays())
    if exits := frozen_part(model).exits:
        files[_EXIT] = save(exits.stored())
    if isinstance(model, CorrectedModel):
        files[_CORRECTIONS] = arrays.save(model.arrays())
    options = model.options.model_dump()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        draft = Path(work, "bundle")
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)
        manifest = Manifest(
            kind=model.kind,
            labels=model.labels,
            learned_labels=model.labels[len(frozen_part(model).labels) :],
            thresholds=model.thresholds,
            policy=policy,
            encoder=entry,
            text_version=model.text_version,
            options=options,
            files={name: file_hash(draft / name) for name in files},
            training=training,
            scores=scores,
        )
        (draft / NAME).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        draft.replace(folder)
