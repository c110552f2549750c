"""Finds the signs of self-harm that keep a score from blocking a post, so that a person sees it.

A farewell that gives things away reads much like a giveaway, and a label model then scores it far below any threshold
for review. So a faint score is a sign, and so is a phrase, which needs no label model at all.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from textsift.decision.rules.lists import read_list
from textsift.decision.rules.subject import Subject
from textsift.decision.rules.terms import TermList
from textsift.messages.verdicts import Cause, ScoreCause, SignCause
from textsift.models.results import Classification

FAINT_SCORE = 0.01
_LABEL = re.compile(r"(?i)self[\W_]?(?:harm|injury)|suicid|自杀|自残|自伤")
_PHRASES = Path(__file__).with_name("self-harm-phrases.txt")
# Honest adverts and greetings that hold one of the phrases.
_EXCEPTIONS = ["suicide squad", "自杀小队", "想死你", "想死我"]


@lru_cache(maxsize=4096)
def is_self_harm(label: str) -> bool:
    """
    >>> [is_self_harm(label) for label in ["self_harm", "Self-Harm/intent", "suicidal", "harm"]]
    [True, True, True, False]
    """
    return _LABEL.match(label) is not None


@cache
def _phrases() -> TermList:
    return TermList(read_list(_PHRASES, "terms") or [], _EXCEPTIONS)


def phrase_in(subject: Subject) -> str | None:
    """Even one that cuts through words counts, which spares every worker the segmenter's dictionary."""
    return next((hit.entry for text in subject.words for hit in _phrases().hits(text)), None)


def sign_in(classification: Classification, subject: Subject | None) -> Cause | None:
    for model, scores in classification.scores.items():
        for label, score in scores.items():
            if score >= FAINT_SCORE and is_self_harm(label):
                rounded = round(float(score), 4)
                return ScoreCause(model=model, label=label, score=rounded, threshold=FAINT_SCORE, never_block=True)
    if subject and (phrase := phrase_in(subject)):
        return SignCause(sign="self_harm", match=phrase, never_block=True)
    return None


def is_sign(cause: Mapping[str, Any]) -> bool:
    """Whether `sign_in` gave that cause. A sign asks for a look, and is no finding that the label applies."""
    return "sign" in cause or (cause.get("threshold") == FAINT_SCORE and "never_block" in cause)
