"""A bundle's manifest.json. It imports nothing heavy, so that a wrong folder is refused at once."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from textsift.errors import UsageError
from textsift.models.kinds import KINDS

# Format 2 added the policy and tuned layers, 3 corrections, 4 the digests of corrected posts, and 5 specialists.
FORMAT = 5  # of every bundle that is written
FORMATS = range(1, FORMAT + 1)  # those that are read
NAME = "manifest.json"
TUNING = "tuning.safetensors"
STARTERS = Path(__file__).parent.parent / "starters"


class EncoderEntry(BaseModel, frozen=True):
    name: str
    layers: int
    width: int
    fingerprint: str
    shape: dict[str, Any] | None = None  # set when the bundle carries its own, fine-tuned encoder
    base: str | None = None  # set when it carries tuned layers alone: the fingerprint of what they are added to


class PolicyEntry(BaseModel, frozen=True):
    """A `[[policy]]` entry, without the name that the model is served under."""

    label: str
    review: float | None = None
    block: float | None = None
    never_block: bool = False


class Manifest(BaseModel):
    format: int = FORMAT
    kind: str  # a key of `KINDS`
    labels: list[str]
    learned_labels: list[str] = []  # those of the labels that exported corrections added
    thresholds: dict[str, float]
    policy: list[PolicyEntry] | None = None  # what applies where the configuration has no `[[policy]]` for it
    encoder: EncoderEntry | None
    text_version: int
    options: dict[str, Any]
    files: dict[str, str]  # name to SHA-256
    training: dict[str, Any]
    scores: dict[str, Any]  # on held-out rows


def locate(source: str | Path) -> Path:
    """The folder that a path or `starter:NAME` stands for."""
    if not str(source).startswith("starter:"):
        return Path(source).expanduser()
    folder = STARTERS / str(source).removeprefix("starter:")
    if not (folder / NAME).is_file():
        raise UsageError(f"there is no {source}; the starters are starter:spam, starter:labels and starter:topic")
    return folder


def read_manifest(folder: Path) -> tuple[Manifest, str]:
    """The manifest and the bundle's digest, which covers every file because the manifest holds their hashes."""
    if not (folder / NAME).is_file():
        cause = f"it has no {NAME}" if folder.is_dir() else "there is no such folder"
        raise UsageError(f"{folder} is not a bundle: {cause}; `textsift train` makes one")
    try:
        raw = json.loads((folder / NAME).read_bytes())
        if isinstance(raw, dict) and raw.get("format") not in FORMATS:
            raise UsageError(
                f"the bundle {folder} has format {raw.get('format')}, not {FORMAT} or earlier; upgrade textsift"
            )
        manifest = Manifest.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{folder / NAME} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"{folder / NAME} cannot be read: {error}") from error
    if manifest.kind not in KINDS:
        raise UsageError(f"the bundle {folder} is of the kind {manifest.kind!r}, which is not known; upgrade textsift")
    return manifest, hashlib.sha256(json.dumps(raw, sort_keys=True).encode()).hexdigest()[:8]


def manifests_of(sources: Mapping[str, str]) -> dict[str, Manifest]:
    return {name: read_manifest(locate(source))[0] for name, source in sources.items()}


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bundle_file(folder: Path, name: str) -> Path:
    """The starters keep one copy of their tuned layers, beside their folders. Any other bundle has its own."""
    path = folder / name
    return STARTERS / name if name == TUNING and not path.exists() else path


def check_files(folder: Path, manifest: Manifest) -> None:
    for name, expected in manifest.files.items():
        if not (path := bundle_file(folder, name)).is_file() or file_hash(path) != expected:
            raise UsageError(f"the bundle {folder} is damaged: {name} is missing or does not match its hash")


def require_unused(folder: Path) -> None:
    """Bundles never change, as a worker may be serving one."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already, and a bundle is never overwritten; choose a new folder")
