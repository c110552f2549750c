"""Classifies social-media text on Kafka. `textsift.Classifier` does the same from Python, with no broker.

Each of these layers imports only from those below it:

    cli                 One file a command
    console             The review console, which never imports torch
    admin, evaluation   The work behind the commands
    daemon              The worker: posts, feedback, HTTP calls, probes and signals
    api                 The Python API
    judge               Posts to verdicts
    serving             The loaded models, and their queue
    context             Authors and waves
    state               The state topic's contents
    train               Training recipes
    kafka               The only user of kafka-python
    decision            Thresholds and rules
    data                Readers of files
    messages            Posts, verdicts and their formats
    models              Text preparation, networks and bundles
    config              The settings
"""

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
