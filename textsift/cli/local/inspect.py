from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textsift.cli.local.evaluate import show_scores
from textsift.terminal import print_json, printable

if TYPE_CHECKING:
    from textsift.models.manifest import EncoderEntry


def inspect(
    bundle: Annotated[str, Argument(metavar="DIR", help="A bundle's folder, or starter:NAME.")],
    as_json: Annotated[bool, Option("--json", help="Print the manifest and the digest.")] = False,
) -> None:
    """Describe a bundle, and check its files."""
    from textsift.messages.json_text import to_json
    from textsift.models.manifest import bundle_file, check_files, locate, read_manifest

    folder = locate(bundle)
    manifest, digest = read_manifest(folder)
    check_files(folder, manifest)
    if as_json:
        print_json(to_json({"digest": digest} | manifest.model_dump()))
        return
    encoder, size = manifest.encoder, sum(bundle_file(folder, name).stat().st_size for name in manifest.files)
    lines = {
        "digest": digest,
        "kind": f"{manifest.kind}, format {manifest.format}, {size / 1e6:.1f} MB",
        "labels": ", ".join(manifest.labels),
        "thresholds": _listed(manifest.thresholds) or "the likeliest label wins",
        "policy": "; ".join(_listed(entry.model_dump(exclude_defaults=True)) for entry in manifest.policy or [])
        or "none of its own",
        "encoder": _described(encoder) if encoder else "none",
        "training": _listed(manifest.training),
        "options": _listed(manifest.options),
    }
    for name, line in lines.items():
        print(printable(f"{name:12}{line}"))
    if "labels" in manifest.scores:
        print("\nOn its held-out rows:")
        show_scores(manifest.scores)


def _described(encoder: "EncoderEntry") -> str:
    tuned = ", fine-tuned" * bool(encoder.shape or encoder.base)
    return f"{encoder.name}, {encoder.layers} layers{tuned}, fingerprint {encoder.fingerprint}"


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
