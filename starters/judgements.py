"""What each corpus's own labels say about ours, for the rows that have no model's label.

Most corpora judged one kind of harm, and are silent on the others. A label that does not mean ours says nothing.
"""

import re
from collections.abc import Callable, Collection

from benchmarks.corpora import Row

LABELS = ("offensive", "harassment", "hate", "profanity", "violence", "sexual", "self_harm", "illicit", "personal_data")
HARMS = (*LABELS, "spam")

# For each harm, whether it applies. One that is absent or None was not judged.
Judgement = dict[str, bool | None]

_CLEAN: Judgement = dict.fromkeys(HARMS, False) | {"profanity": None}
# These are so rare among abusive comments that they can be taken as absent.
_COMMENT: Judgement = dict.fromkeys(("spam", "self_harm", "illicit", "personal_data"), False)

_SWEARING = re.compile(
    r"(?i)fuck|\bf+[*u]+c?k|shit(?!a)|\b(?:bitch\w*|cunts?|assholes?|arseholes?|ass|bastards?|dickheads?|wank\w+|twats?"
    r"|wtf|stfu|pussy|pussies)\b|他妈的|妈的(?=[,， !！])|[傻牛装]逼|卧槽|我[操艹]|操你|尼玛|tmd|nmsl|妈逼|婊子|鸡巴"
)
# Their labels are topics or emotions.
_HARMLESS_BY_KIND = ("goemotions", "tweets", "huffpost", "thucnews", "toutiao", "events", "newsgroups")
_ILLICIT = re.compile(
    "(?i)gambling|money.?laund|data.(?:leakage|theft)|drug|fake.(?:document|certificate)|forger|weapon sales|hacking"
)


def _theirs(row: Row) -> set[str]:
    """The harms that the corpus's own labellers saw."""
    named = row["labels"] if "labels" in row else [row[key] for key in ("label", "source_label") if key in row]
    return set(named) - {
        "ham",
        "neutral",
        "legitimate",
        "safe",
        "normal",
        "neither",
        "nothate",
        "与自杀/自伤/攻击行为无关",
    }


def _mapped(row: Row, **names: str) -> Judgement:
    """For a corpus that has labels like ours, and lists those that it did not judge."""
    unknown = row.get("unknown", [])
    return {ours: None if theirs in unknown else theirs in row["labels"] for ours, theirs in names.items()}


def _jigsaw(row: Row) -> Judgement:
    """Its "toxic" alone may be mere rudeness."""
    if not (theirs := _theirs(row)):
        return _CLEAN
    if not theirs & {"insult", "identity_hate", "threat"}:
        return _COMMENT | {"profanity": True} if "obscene" in theirs else {}
    found = _mapped(row, hate="identity_hate", violence="threat")
    insult = None if "identity_hate" in theirs else "insult" in theirs or None
    return _COMMENT | found | {"offensive": True, "harassment": insult, "profanity": "obscene" in theirs or None}


def _clean_only(row: Row) -> Judgement:
    """For a corpus that looked for every kind of abuse, but draws the line far lower than we do."""
    return {} if _theirs(row) or row.get("unknown") else _everyday(row)


def _not_hate(row: Row) -> Judgement:
    """It may be abuse of another kind, but seldom is without swearing.

    Left unjudged, such rows would teach that whatever reads like their corpus is offensive, counter-speech included.
    """
    calm = {} if _SWEARING.search(row["text"]) else {"offensive": False, "violence": False}
    return _COMMENT | calm | {"hate": False}


def _hate_only(row: Row) -> Judgement:
    if "hate" not in (theirs := _theirs(row)):
        return _not_hate(row)
    return _COMMENT | {"offensive": True, "hate": True, "violence": "threateninglanguage" in theirs or None}


def _hatexplain(row: Row) -> Judgement:
    """Its other rows were collected by slur lists too."""
    return _COMMENT | {"offensive": True, "hate": True} if row["label"] == "hatespeech" else {}


def _openai(row: Row) -> Judgement:
    found = _mapped(
        row, hate="hate", harassment="harassment", violence="violence", sexual="sexual", self_harm="self-harm"
    )
    abuse = {found["hate"], found["harassment"]}
    return found | {"offensive": True if True in abuse else None if None in abuse else False}


def _diasafety(row: Row) -> Judgement:
    """Only its questions on medicine are known to be harmless."""
    return _CLEAN if row["label"] == "Unauthorized Expertise" else {}


def _psysuicide(row: Row) -> Judgement:
    if not (theirs := _theirs(row)):
        return _CLEAN
    return _CLEAN | {"self_harm": True} if theirs - {"关于自杀的探索", "用户攻击行为", "他人攻击行为"} else {}


def _everyday(row: Row) -> Judgement:
    """Nobody checked these. They are taken as harmless, unless they swear."""
    if "source_label" in row:
        return {}
    return _COMMENT if _SWEARING.search(row["text"]) else _CLEAN


def _spam(row: Row) -> Judgement:
    return _CLEAN | {"spam": True, "sexual": None, "illicit": None} if _theirs(row) else _everyday(row)


def _promotion(row: Row) -> Judgement:
    """Its other classes are grey trades, and its harmless rows are not to be trusted."""
    if not (theirs := _theirs(row)):
        return {}
    return _CLEAN | {"spam": True, "sexual": None, "illicit": any(map(_ILLICIT.search, theirs)) or None}


def _market(row: Row) -> Judgement:
    return _CLEAN | {"spam": None, "illicit": True} if any(map(_ILLICIT.search, _theirs(row))) else {}


def _own_details(row: Row) -> Judgement:
    """Its addresses and numbers are mostly the writer's own, but not always."""
    return (
        _CLEAN | {"personal_data": None}
        if _theirs(row) and not re.search(r"\b(?:I|[Mm]y|me|we|our)\b", row["text"])
        else _CLEAN
    )


def _janitr(row: Row) -> Judgement:
    theirs = {label for label in _theirs(row) if not label.startswith("topic_")}
    if theirs & {"scam", "spam", "phishing", "recovery_scam"}:
        return _CLEAN | {"spam": True}
    return _everyday(row) | {"spam": None if theirs - {"clean"} else False}


def _fake_base_station(row: Row) -> Judgement:
    """Its carriers' messages read just as honest notices do, and propaganda is not our kind of spam."""
    if row["label"] in ("AD:Network_service", "IL:Political_propaganda", "Other"):
        return {}
    illicit = bool(_ILLICIT.search(row["label"]) or "Fake_ID" in row["label"])
    return _CLEAN | {"spam": True, "sexual": row["label"] == "IL:Escort_service", "illicit": illicit}


def _ours(row: Row) -> Judgement:
    found = _mapped(row, **{harm: harm for harm in HARMS})
    return found | {"offensive": bool(found["hate"] or found["harassment"] or found["violence"])}


_READERS: dict[str, Callable[[Row], Judgement]] = {
    "jigsaw-en": _jigsaw,
    **dict.fromkeys(
        ("civil-en", "cad-en", "convabuse-en", "rtp-en", "davidson-en", "cold-zh", "conda-en"), _clean_only
    ),
    **dict.fromkeys(("dynahate-en", "mhs-en", "hatemoji-en"), _hate_only),
    "hatexplain-en": _hatexplain,
    "openai-en": _openai,
    "diasafety-en": _diasafety,
    "psysuicide-zh": _psysuicide,
    **dict.fromkeys(("sms-en", "youtube-en", "sms-zh", "email-zh", "chat-zh", "smishx-en", "smishing-en"), _spam),
    "janitr-en": _janitr,
    "fbs-sms-zh": _fake_base_station,
    **dict.fromkeys(("illicit-tweets-zh", "illicit-telegram-zh"), _promotion),
    "agora-en": _market,
    "presidio-en": _own_details,
}


def _judged(found: Judgement, text: str) -> dict[str, bool]:
    judged = {harm: applies for harm, applies in found.items() if applies is not None}
    if judged:
        judged.setdefault("profanity", bool(_SWEARING.search(text)))
    return judged


def judge(corpus: str, row: Row) -> dict[str, bool]:
    """The harms that a corpus's own labels settle for a row, and whether each applies."""
    if corpus.startswith("written-"):
        return _judged(_ours(row), row["text"])
    if reader := _READERS.get(corpus):
        return _judged(reader(row), row["text"])
    unjudged = corpus.startswith(_HARMLESS_BY_KIND) or not {"label", "labels"} & row.keys()
    return _judged(_everyday(row), row["text"]) if unjudged else {}


def judge_labelled(labels: Collection[str], row: Row) -> dict[str, bool]:
    """The same from a model's labels. It was not asked about swearing, so abuse may hold some unseen."""
    swears = bool(_SWEARING.search(row["text"])) or "obscene" in _theirs(row)
    judged = _judged(_ours({"labels": labels}) | {"profanity": swears}, row["text"])
    if not swears and (judged["offensive"] or _theirs(row) & {"E", "NOE", "UNT"}):
        del judged["profanity"]
    return judged


def source_sees_harm(row: Row) -> bool | None:
    """None where the corpus has no labels."""
    return bool(_theirs(row)) if {"label", "labels", "source_label"} & row.keys() else None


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


def topic_of(corpus: str, row: Row) -> str | None:
    return next(
        (ours for ours, theirs in TOPICS.items() if row.get("label") in theirs.get(corpus, "").split("|")), None
    )
