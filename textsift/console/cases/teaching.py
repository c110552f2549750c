"""Which models learn from decisions, and the feedback that a decision stands for."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row

from textsift.console.cases import verdicts
from textsift.console.refusals import Invalid
from textsift.console.storage.tables import insert, learners
from textsift.decision.review import Review, Reviewed, ReviewedVerdict
from textsift.messages.feedback import MAX_LABEL_CHARACTERS

MOST_LABELS = 50
_LONGEST_TEXT = 100_000  # more than the models read, and less than a topic takes


def learning(db: Connection) -> dict[str, Reviewed]:
    return {row.name: Reviewed(*row.model) for row in db.execute(learners.select().order_by(learners.c.name))}


def note_learning(db: Connection, models: Mapping[str, Reviewed]) -> None:
    db.execute(learners.delete())
    insert(db, learners, [{"name": name, "model": list(model)} for name, model in models.items()])


def review_of(db: Connection, post: Row[Any]) -> Review:
    text = (post.text or "")[:_LONGEST_TEXT]
    known = {name: post.verdict[name] for name in ("id", "action", "because", "results") if name in post.verdict}
    verdict = ReviewedVerdict.model_construct(**known, text=text, links=post.links)
    return Review(verdict, verdict.read_by(learning(db)))


def known_labels(db: Connection) -> list[str]:
    """The harms that the learning models know, those of a spam model first."""
    models = sorted(learning(db).values(), key=lambda model: model.many)
    return list(dict.fromkeys(label for model in models for label in model.labels if label != "ham"))


def suggested_labels(db: Connection, post: Row[Any]) -> list[str]:
    """The harms that the models found in it."""
    found = [label for labels in review_of(db, post).confirmed().values() for label in labels]
    return [label for label in dict.fromkeys(verdicts.flagged_labels(post.verdict) + found) if label != "ham"]


def checked_labels(db: Connection, given: Sequence[str]) -> list[str]:
    """In the models' own spelling. `ham` is no harm, and so no label here."""
    labels = [" ".join(label.split()) for label in given]
    if len(labels) > MOST_LABELS or not all(0 < len(x) <= MAX_LABEL_CHARACTERS and x.isprintable() for x in labels):
        raise Invalid(f"Give up to {MOST_LABELS} labels, each of 1 to {MAX_LABEL_CHARACTERS} printable characters.")
    spelling = {label.casefold(): label for label in [*labels, *known_labels(db)]}
    return list(dict.fromkeys(spelling[label.casefold()] for label in labels if label.casefold() != "ham"))


def feedback(
    db: Connection, post: Row[Any], action: str, labels: Sequence[str], id: str, moderator: str
) -> list[dict[str, Any]]:
    """A message for each model that the decision tells something. Without the text there is nothing to teach."""
    review = review_of(db, post)
    about = {"moderator": moderator} | ({"author": post.author} if post.author else {})
    messages = review.feedback(review.decided(action, labels), id) if review.verdict.text.strip() else []
    return [message | about for message in messages]
