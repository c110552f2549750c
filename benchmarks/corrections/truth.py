"""What each corpus's own labels say of a row. Most corpora judged one kind of harm, and are silent on the others."""

from benchmarks.corpora import Row

_HARMLESS_MESSAGES = {"ham", "legitimate"}
_SPAM_CORPORA = ("sms-en", "youtube-en", "sms-zh", "email-zh", "chat-zh", "smishx-en", "smishing-en")
# For each label of ours that a corpus judged, those of its own that mean it.
_MEANINGS: dict[str, dict[str, set[str]]] = {
    "janitr-en": {"spam": {"scam", "spam", "phishing", "recovery_scam"}},
    "camouflage-zh": {"spam": {"spam"}, "offensive": {"spam"}},  # what it calls spam is mostly insults
    "davidson-en": {"offensive": {"offensive_language", "hate_speech"}},
    "jigsaw-en": {"offensive": {"toxic", "severe_toxic", "insult", "identity_hate", "threat"}},
    "hatecheck-en": {"hate": {"hateful"}},
    "hatecheck-zh": {"hate": {"hateful"}},
    "cad-en": {"offensive": {"identity_directed_abuse", "affiliation_directed_abuse", "person_directed_abuse"}},
    "gab-en": {"offensive": {"assault_on_human_dignity", "call_for_violence", "vulgar_offensive"}},
    "cold-zh": {"offensive": {"offensive"}},
    "openai-en": {"hate": {"hate"}, "harassment": {"harassment"}, "violence": {"violence"}, "sexual": {"sexual"}},
}


def applies(corpus: str, row: Row, label: str) -> bool | None:
    """None where the corpus did not judge it. News and everyday posts count as harmless, and abuse as no spam."""
    theirs = set(row["labels"] if "labels" in row else [row.get("label")])
    if corpus in _SPAM_CORPORA:
        return theirs.isdisjoint(_HARMLESS_MESSAGES) if label == "spam" else None
    if (meaning := _MEANINGS.get(corpus, {}).get(label)) is None:
        return None if corpus in _MEANINGS and label != "spam" else False
    return bool(theirs & meaning) or (None if meaning & set(row.get("unknown", [])) else False)
