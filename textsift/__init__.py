"""Classifies social-media text on Kafka. `textsift.Classifier` does the same from Python, with no broker."""

from typing import TYPE_CHECKING, Any

from textsift.errors import TextsiftError, UsageError

if TYPE_CHECKING:
    from textsift.api import Classifier

__all__ = ["Classifier", "TextsiftError", "UsageError"]


def __getattr__(name: str) -> Any:
    if name == "Classifier":  # on demand, as the command line imports this package too
        from textsift.api import Classifier

        return Classifier
    raise AttributeError(f"module 'textsift' has no attribute {name!r}")
