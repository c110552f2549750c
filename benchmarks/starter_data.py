"""What the starter bundles learn from, and how each corpus's labels map to theirs."""

import random
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.corpora import Row, read
from textsift.models.text.pieces import chunks
from textsift.train.evaluation import prepared
from textsift.train.examples import Example, truth_of
from textsift.train.reading import Reader

# For each corpus: the most training rows taken, and the weights of its ham and its spam. English spam is scarce.
SPAM = {
    "sms-en": (None, 2, 3),
    "youtube-en": (None, 3, 9),
    "sms-zh": (16_000, 1, 1.5),
    "email-zh": (2500, 1, 1.5),
    "chat-zh": (None, 1, 1.5),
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
    "thucnews-long-zh": 200,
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
KINDS_OF_OFFENCE = {"hate", "harassment", "profanity", "violence"}
# Taken as harmless. Otherwise all its Chinese would be arguments about race, gender and region.
HEADLINES = {"toutiao-zh": 2500, "thucnews-titles-zh": 2500}
# So are the English headlines that name a group, or the name itself would come to mean hate.
_GROUP_NAME = re.compile(
    r"\b(muslim|islam|jew|jewish|christian|black|white|asian|mexican|latino|gay|lesbian|queer|trans|transgender"
    r"|disabled|immigrant|refugee|feminist)s?\b"
)
PROBED = ("sexual", "violence")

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
    if corpus in ("cold-zh", "cad-en") and not labels:  # these judged every kind of abuse, and found none
        judged |= KINDS_OF_OFFENCE
    return Example(row["text"], tuple(sorted(labels)), MODERATION_LABELS - judged - labels)


def moderation_examples(root: Path, corpus: str, split: str) -> list[Example]:
    return [_moderated(row, MODERATION[corpus], corpus) for row in read(root, corpus, split)]


def topic_examples(root: Path, corpus: str, split: str, most: int | None = None) -> list[Example]:
    ours = {section: topic for topic, corpora in TOPICS.items() for section in corpora.get(corpus, "").split("|")}
    return [
        Example(row["text"], (ours[row["label"]],)) for row in read(root, corpus, split, most) if row["label"] in ours
    ]


def _with_mentions(examples: list[Example]) -> list[Example]:
    """Copies of some rows, addressed to someone. Only the harmless corpora have mentions, which would acquit spam."""
    draw = random.Random(0)
    chosen = [e for e in examples if len(e.text) < 300 and draw.random() < (0.4 if e.labels == ("spam",) else 0.03)]
    forms = ("@someone {}", "@someone @another {}", "{} @someone", "@someone @another @third {}")
    return examples + [replace(e, text=draw.choice(forms).format(e.text)) for e in chosen]


def _joined(examples: list[Example]) -> list[Example]:
    """Headlines run together. Otherwise nearly all formal Chinese of more than one sentence would be spam."""
    draw = random.Random(0)
    groups = [draw.sample(examples, size) for size in [3, 4, 6] * 100 + [25] * 30]
    return [Example(draw.choice("。\n，").join(example.text for example in group), ("ham",)) for group in groups]


def _with_probed_negatives(sources: dict[str, list[Example]], reader: Reader) -> dict[str, list[Example]]:
    """Has a linear probe judge the rare labels where no corpus did, and keeps its verdict where it is a clear no.

    Few rows judge these labels, none of them Chinese, so nothing else would hold their scores down elsewhere.
    """
    examples = [example for some in sources.values() for example in some]
    vectors = StandardScaler().fit_transform(reader.read(prepared(examples), chunks, pooled=True).vectors.cpu())
    for label in PROBED:
        truth, judged = (flags[:, 0] for flags in truth_of(examples, [label]))
        chances = LogisticRegression(C=0.01, max_iter=500).fit(vectors[judged], truth[judged]).predict_proba(vectors)
        # Under the label's own base rate.
        for row in np.flatnonzero(chances[:, 1] < truth[judged].mean()):
            examples[row] = replace(examples[row], unknown=examples[row].unknown - {label})
    remaining = iter(examples)
    return {corpus: list(islice(remaining, len(some))) for corpus, some in sources.items()}


def training_set(root: Path, kind: str, reader: Reader) -> dict[str, list[Example]]:
    """A starter's training examples, by corpus."""
    if kind == "spam":
        sources = {}
        for corpus, (most, ham, spam) in SPAM.items():
            examples = spam_examples(root, corpus, "train", most)
            sources[corpus] = _with_mentions([replace(e, weight=spam if "spam" in e.labels else ham) for e in examples])
        for corpus, most in NOT_SPAM.items():
            sources[corpus] = spam_examples(root, corpus, "train", most)
        for corpus in ("tweets-en", "cad-en"):  # some of these are self-promotion, which youtube-en calls spam
            sources[corpus] = [replace(example, weight=0.5) for example in sources[corpus]]
        for corpus in ("toutiao-zh", "thucnews-titles-zh"):
            sources[corpus] += _joined(sources[corpus])
        return sources
    if kind == "labels":
        sources = {corpus: moderation_examples(root, corpus, "train") for corpus in MODERATION}
        # Only the smallest corpus has examples of `sexual`, so its rows count as if there were three of each.
        sources["openai-en"] = [replace(example, weight=3) for example in sources["openai-en"]]
        headlines = {c: [Example(row["text"], ()) for row in read(root, c, "train", n)] for c, n in HEADLINES.items()}
        naming = [row["text"] for row in read(root, "huffpost-en", "train") if _GROUP_NAME.search(row["text"])]
        headlines["huffpost-en"] = [Example(text, ()) for text in naming]
        return _with_probed_negatives(sources, reader) | headlines
    return {corpus: topic_examples(root, corpus, "train", most) for corpus, most in TOPIC_CORPORA.items()}
