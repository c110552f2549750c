"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from textsift.errors import UsageError


class FileFormat(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    tsv = "tsv"
    lines = "lines"


Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML file of settings.")]
Bootstrap = Annotated[str | None, Option(metavar="HOST:PORT", help="The Kafka broker.")]
Device = Annotated[str | None, Option(metavar="D", help="auto (the default), cpu, cuda or cuda:N.")]
Models = Annotated[list[str] | None, Option("--model", metavar="NAME=DIR", help="A bundle, under a name. Repeatable.")]
EncoderFolder = Annotated[
    str | None, Option("--encoder", metavar="DIR", help="A local copy of the encoder, in place of the model hub.")
]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keeps the encoder's output here, for the next run.")]
TextColumn = Annotated[str, Option(metavar="NAME", help="The column or field with the text.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The one with the label.  [default: label or labels]")]
Encoding = Annotated[str, Option(metavar="NAME", help="Of the file, such as gbk.")]
Format = Annotated[FileFormat | None, Option(help="Where the file's name does not tell.")]


def pairs(given: list[str] | None, option: str, form: str) -> dict[str, str]:
    found = {}
    for pair in given or []:
        name, _, value = pair.partition("=")
        if not name or not value:
            raise UsageError(f"{option} {pair}: write it as {form}")
        found[name] = value
    return found


def model_flags(given: list[str] | None) -> dict[str, str]:
    return {f"models.{name}": folder for name, folder in pairs(given, "--model", "NAME=DIR").items()}
