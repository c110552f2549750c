"""What the starter bundles learn from, and how each corpus's labels map to theirs."""

from dataclasses import replace
from pathlib import Path

from benchmarks.corpora import Row, read
from textsift.train.examples import Example

# For each corpus: the most training rows taken, and the weight of each. English spam is scarce.
SPAM = {
    "sms-en": (None, 2),
    "youtube-en": (None, 3),
    "sms-zh": (16_000, 1),
    "email-zh": (2500, 1),
    "chat-zh": (None, 1),
}
# Posts that are not spam, so that punctuation, links and mentions do not come to mean spam.
NOT_SPAM = {
    "goemotions-en": 6000,
    "cad-en": 4000,
    "huffpost-en": 2000,
    "tweets-en": 1500,
    "cold-zh": 12_000,
    "toutiao-zh": 3000,
    "thucnews-titles-zh": 2000,
}

# For each of our labels, the corpus's labels that mean it. A corpus did not judge those that it does not list.
MODERATION = {
    "cad-en": {
        "offensive": {"identity_directed_abuse", "affiliation_directed_abuse", "person_directed_abuse"},
        "hate": {"identity_directed_abuse"},
        "harassment": {"person_directed_abuse"},
    },
    "gab-en": {
        "offensive": {"assault_on_human_dignity", "vulgar_offensive", "call_for_violence"},
        "hate": {"assault_on_human_dignity"},
        "profanity": {"vulgar_offensive"},
        "violence": {"call_for_violence"},
    },
    "openai-en": {
        "offensive": {"hate", "harassment", "hate/threatening"},
        "hate": {"hate"},
        "harassment": {"harassment"},
        "violence": {"violence"},
        "sexual": {"sexual"},
    },
    "cold-zh": {"offensive": {"offensive"}},
}
MODERATION_LABELS = frozenset(label for mapping in MODERATION.values() for label in mapping)
KINDS_OF_OFFENCE = {"hate", "harassment", "profanity"}  # a text judged not offensive is none of these

# Sections that are not listed are left out.
TOPICS = {
    "sports": {
        "tweets-en": "sports_&_gaming",
        "huffpost-en": "sports",
        "thucnews-titles-zh": "sports",
        "toutiao-zh": "sports",
    },
    "business": {
        "tweets-en": "business_&_entrepreneurs",
        "huffpost-en": "business|money",
        "thucnews-titles-zh": "finance|stocks|realty",
        "toutiao-zh": "finance|stock|house",
    },
    "tech": {
        "tweets-en": "science_&_technology",
        "huffpost-en": "tech|science",
        "thucnews-titles-zh": "science",
        "toutiao-zh": "tech",
    },
    "entertainment": {
        "tweets-en": "pop_culture|arts_&_culture",
        "huffpost-en": "entertainment|arts|arts & culture|culture & arts",
        "thucnews-titles-zh": "entertainment",
        "toutiao-zh": "entertainment|culture",
    },
    "politics": {
        "huffpost-en": "politics|world news|the worldpost",
        "thucnews-titles-zh": "politics",
        "toutiao-zh": "world|military",
    },
    "education": {"huffpost-en": "education|college", "thucnews-titles-zh": "education", "toutiao-zh": "edu"},
    "gaming": {"thucnews-titles-zh": "game", "toutiao-zh": "game"},
    "travel": {"huffpost-en": "travel", "toutiao-zh": "travel"},
    "health": {"huffpost-en": "wellness|healthy living"},
    "food": {"huffpost-en": "taste|food & drink"},
    "society": {"huffpost-en": "crime", "thucnews-titles-zh": "society"},
    "lifestyle": {
        "tweets-en": "daily_life",
        "huffpost-en": "style & beauty|home & living|parenting|weddings",
        "toutiao-zh": "story",
    },
}
TOPIC_CORPORA = {"tweets-en": None, "huffpost-en": None, "thucnews-titles-zh": None, "toutiao-zh": 15_000}


def spam_examples(root: Path, corpus: str, split: str, most: int | None = None) -> list[Example]:
    rows = read(root, corpus, split, most)
    if corpus in SPAM:
        return [Example(row["text"], (row["label"],)) for row in rows]
    return [Example(row["text"], ("ham",)) for row in rows if row.get("label") != "offensive"]


def _moderated(row: Row, mapping: dict[str, set[str]], corpus: str) -> Example:
    theirs = set(row["labels"] if "labels" in row else [row["label"]])
    labels = {label for label, sources in mapping.items() if sources & theirs}
    judged = {label for label, sources in mapping.items() if not sources & set(row.get("unknown", []))}
    if corpus == "cold-zh" and not labels:
        judged |= KINDS_OF_OFFENCE
    return Example(row["text"], tuple(sorted(labels)), MODERATION_LABELS - judged - labels)


def moderation_examples(root: Path, corpus: str, split: str) -> list[Example]:
    return [_moderated(row, MODERATION[corpus], corpus) for row in read(root, corpus, split)]


def topic_examples(root: Path, corpus: str, split: str, most: int | None = None) -> list[Example]:
    ours = {section: topic for topic, corpora in TOPICS.items() for section in corpora.get(corpus, "").split("|")}
    return [
        Example(row["text"], (ours[row["label"]],)) for row in read(root, corpus, split, most) if row["label"] in ours
    ]


def training_set(root: Path, kind: str) -> dict[str, list[Example]]:
    """A starter's training examples, by corpus."""
    if kind == "spam":
        return {
            corpus: [replace(example, weight=weight) for example in spam_examples(root, corpus, "train", most)]
            for corpus, (most, weight) in (SPAM | {corpus: (most, 1) for corpus, most in NOT_SPAM.items()}).items()
        }
    if kind == "labels":
        # Only the smallest corpus judges `sexual`, so its rows count as if there were three of each.
        return {
            corpus: [
                replace(e, weight=3 if corpus == "openai-en" else 1) for e in moderation_examples(root, corpus, "train")
            ]
            for corpus in MODERATION
        }
    return {corpus: topic_examples(root, corpus, "train", most) for corpus, most in TOPIC_CORPORA.items()}
