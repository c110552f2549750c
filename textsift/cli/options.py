"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from textsift.data.layout import FileFormat, Layout
from textsift.errors import UsageError

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML file of settings.")]
Bootstrap = Annotated[str | None, Option(metavar="HOST:PORT", help="The Kafka broker.")]
DatabaseUrl = Annotated[
    str | None, Option(metavar="URL", help="The console's database.  [default: sqlite:///textsift-console.db]")
]
Device = Annotated[str | None, Option(metavar="D", help="auto (the default), cpu, cuda, cuda:N or cuda:all.")]
Models = Annotated[list[str] | None, Option("--model", metavar="NAME=DIR", help="A bundle, under a name. Repeatable.")]
EncoderFolder = Annotated[
    str | None, Option("--encoder", metavar="DIR", help="A local copy of the encoder, in place of the model hub.")
]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keeps the encoder's output here, for the next run.")]


class MarkupKind(StrEnum):
    none = "none"
    html = "html"


Markup = Annotated[MarkupKind, Option(help="With html, a text is read as a browser would show it.")]


def _layout(
    text_column: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="The column or field with the text. Repeat it to join several by line breaks.  [default: text]",
        ),
    ] = None,
    id_column: Annotated[str, Option(metavar="PATH", help="The column or field with the row's id.")] = "id",
    label_column: Annotated[
        str | None, Option(metavar="PATH", help="The column or field with the labels.  [default: label or labels]")
    ] = None,
    label_columns: Annotated[
        str | None, Option(metavar="A,B,C", help="One column of 0 and 1 for each label, in place of --label-column.")
    ] = None,
    label_separator: Annotated[
        str | None,
        Option(metavar="TEXT", help="What parts the labels in a cell.  [default: a comma, a semicolon or a bar]"),
    ] = None,
    label_names: Annotated[
        str | None,
        Option(metavar="A,B,C", help="The labels, in order, where the file has vectors of 0 and 1 or numbers from 0."),
    ] = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out the rows that nobody labelled, and do not refuse the file.")
    ] = False,
    no_header: Annotated[
        bool, Option("--no-header", help="The table has no header row. Its columns are numbered from 1.")
    ] = False,
    no_quotes: Annotated[
        bool, Option("--no-quotes", help="No cell of the table is quoted, so quotation marks are part of the text.")
    ] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet to read, in an Excel workbook.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The file's encoding, such as gbk or utf-16.")] = "utf-8",
    format: Annotated[FileFormat | None, Option(help="The file's format, where its name does not tell.")] = None,
) -> Layout:
    if label_columns and (label_column or label_names):
        raise UsageError("--label-columns names the labels itself; leave out --label-column and --label-names")
    if label_separator == "":
        raise UsageError("--label-separator is empty; give the text that parts the labels, as in --label-separator '#'")
    return Layout(
        text_column=tuple(text_column or ["text"]),
        label_column=label_column,
        encoding=encoding,
        format=format,
        header=not no_header,
        label_columns=_names(label_columns, "--label-columns"),
        label_separator=label_separator,
        label_names=_names(label_names, "--label-names"),
        id_column=id_column,
        sheet=sheet,
        quotes=not no_quotes,
        skip_unlabelled=skip_unlabelled,
    )


def _names(given: str | None, option: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in given.split(",")) if given else ()
    if "" in names or len(set(names)) < len(names):
        raise UsageError(f"{option} {given}: write each name once, with commas between them")
    return names


def with_layout(command: Callable[..., None], labelled: bool = True) -> Callable[..., None]:
    """Gives a command all the file options, which reach it as its last parameter, `*, layout: Layout`."""
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "layout"]
    added = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(_layout).parameters.items()
        if labelled or "label" not in name
    ]

    @functools.wraps(command)
    def wrapper(*arguments: Any, **given: Any) -> None:
        layout = _layout(**{option.name: given.pop(option.name) for option in added if option.name in given})
        command(*arguments, **given, layout=layout)

    # Typer reads a command's options from its signature and its annotations.
    vars(wrapper)["__signature__"] = inspect.Signature([*own, *added])
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return wrapper


def with_text_layout(command: Callable[..., None]) -> Callable[..., None]:
    """As `with_layout`, for a command that reads no labels."""
    return with_layout(command, labelled=False)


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
