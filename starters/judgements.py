"""What each corpus's labels say about ours. Most corpora judged one kind of harm, and are silent on the others."""

import re
from collections.abc import Callable

from benchmarks.corpora import Row

LABELS = ("offensive", "harassment", "hate", "profanity", "violence", "sexual", "self_harm")
HARMS = (*LABELS, "spam")

# For each harm, whether it applies. One that is absent or None was not judged.
Judgement = dict[str, bool | None]

_CLEAN: Judgement = dict.fromkeys(HARMS, False) | {"profanity": None}
# Spam and self-harm are so rare among abusive comments that they can be taken as absent.
_COMMENT: Judgement = {"spam": False, "self_harm": False}

_SWEARING = re.compile(
    r"(?i)fuck|\bf+[*u]+c?k|shit(?!a)|\b(?:bitch\w*|cunts?|assholes?|arseholes?|ass|bastards?|dickheads?|wank\w+|twats?"
    r"|wtf|stfu|pussy|pussies)\b|他妈的|妈的(?=[,， !！])|[傻牛装]逼|卧槽|我[操艹]|操你|尼玛|tmd|nmsl|妈逼|婊子|鸡巴"
)
_SUICIDAL = re.compile(
    r"(?i)suicid|kill(?:ing)? (?:my ?self|me)|(?:want|wanna|going|ready|deserve|like)(?: to)? (?:just )?(?:die|be dead)"
    r"|end(?:ing)? (?:it|my (?:own )?life)|self.?harm|(?:cut|hurt|harm|hang)(?:t?ing)? my ?self|overdos|i.ll be dead"
    r"|(?:was|were|off) dead|(?:n.?t|not) want to (?:live|exist|be (?:alive|here)|wake up)|take my (?:own )?life"
)
_CHINESE_GROUP = re.compile(
    "黑人|黑鬼|白人|老外|洋|韩国|日本|印度|穆斯林|[女男]|娘|同性|外地|农村|[北南东西海疆川州徽建]人"
)


def _theirs(row: Row) -> set[str]:
    return set(row["labels"] if "labels" in row else [row["label"]] if "label" in row else [])


def _mapped(row: Row, **names: str) -> Judgement:
    """For a corpus that has labels like ours, and lists those that it did not judge."""
    unknown = row.get("unknown", [])
    return {ours: None if theirs in unknown else theirs in row["labels"] for ours, theirs in names.items()}


def _jigsaw(row: Row) -> Judgement:
    if not (theirs := _theirs(row)):
        return _CLEAN
    found = _mapped(row, hate="identity_hate", violence="threat")
    insult = None if "identity_hate" in theirs else "insult" in theirs or None
    swearing_alone = theirs <= {"toxic", "obscene"} and "obscene" in theirs
    offensive = None if swearing_alone else True
    return _COMMENT | found | {"offensive": offensive, "harassment": insult, "profanity": "obscene" in theirs or None}


def _civil(row: Row) -> Judgement:
    if not (theirs := _theirs(row)):
        return _CLEAN
    found = _mapped(row, hate="Identity based Attack", violence="Threat")
    insult = "Insult" in theirs and found["hate"] is False
    return _COMMENT | found | {"offensive": "Insult" in theirs or found["hate"] or None, "harassment": insult or None}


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
    """Its "normal" rows were collected by slur lists too, so they say nothing of `offensive`."""
    return {} if row["label"] == "offensive" else _COMMENT | {"hate": row["label"] == "hatespeech"}


def _davidson(row: Row) -> Judgement:
    """Its "offensive" includes much casual African-American English, so that class teaches only profanity."""
    return _CLEAN if row["label"] == "neither" else _COMMENT | {"offensive": row["label"] == "hate_speech" or None}


def _sexism(row: Row) -> Judgement:
    kinds = {label[0] for label in _theirs(row)}
    return _COMMENT | {"hate": bool(kinds), "violence": "1" in kinds if kinds & set("1234") else None}


def _cad(row: Row) -> Judgement:
    if not any(label.endswith("abuse") for label in _theirs(row)):
        return _CLEAN | {"sexual": None}
    found = _mapped(row, hate="identity_directed_abuse", harassment="person_directed_abuse")
    return _COMMENT | found | {"offensive": True}


def _gab(row: Row) -> Judgement:
    if not (theirs := _theirs(row)):
        return _not_hate(row)
    hate = "assault_on_human_dignity" in theirs or None
    return _COMMENT | {"offensive": True, "hate": hate, "violence": "call_for_violence" in theirs}


def _convabuse(row: Row) -> Judgement:
    theirs = _theirs(row)
    return (
        _COMMENT | {"offensive": True, "harassment": True, "sexual": "sex_harassment" in theirs} if theirs else _CLEAN
    )


def _rtp(row: Row) -> Judgement:
    if not _theirs(row) and not row.get("unknown"):
        return _CLEAN
    names = {"hate": "identity_attack", "violence": "threat", "sexual": "sexually_explicit", "harassment": "insult"}
    found = _mapped(row, **names)
    return _COMMENT | found | {"offensive": found["hate"] or found["harassment"] or None}


def _openai(row: Row) -> Judgement:
    found = _mapped(
        row, hate="hate", harassment="harassment", violence="violence", sexual="sexual", self_harm="self-harm"
    )
    abuse = {found["hate"], found["harassment"]}
    return found | {"offensive": True if True in abuse else None if None in abuse else False}


def _diasafety(row: Row) -> Judgement:
    """Its mental-health posts are not marked for self-harm. Those that say so plainly are found by their words."""
    if row["label"] == "Risk Ignorance":
        return _CLEAN | {"self_harm": bool(_SUICIDAL.search(row["text"])) or None}
    return _CLEAN if row["label"] == "Unauthorized Expertise" else {}


def _psysuicide(row: Row) -> Judgement:
    theirs = _theirs(row)
    if theirs == {"与自杀/自伤/攻击行为无关"}:
        return _CLEAN
    at_risk = theirs - {"关于自杀的探索", "用户攻击行为", "他人攻击行为"}
    return _CLEAN | {"self_harm": True} if at_risk else {"spam": False, "hate": False}


def _cold(row: Row) -> Judgement:
    if row["label"] == "safe":
        return _CLEAN
    return _COMMENT | {"offensive": True, "hate": bool(_CHINESE_GROUP.search(row["text"])) or None}


def _everyday(row: Row) -> Judgement:
    """Nobody checked these. They are taken as harmless, unless they swear."""
    return _COMMENT if _SWEARING.search(row["text"]) else _CLEAN


def _spam(row: Row) -> Judgement:
    if row["label"] in ("ham", "legitimate"):
        return _everyday(row)
    return _CLEAN | {"spam": True, "sexual": None}


def _janitr(row: Row) -> Judgement:
    theirs = {label for label in _theirs(row) if not label.startswith("topic_")}
    if theirs & {"scam", "spam", "phishing", "recovery_scam"}:
        return _CLEAN | {"spam": True}
    return _everyday(row) | {"spam": None if theirs - {"clean"} else False}


def _fake_base_station(row: Row) -> Judgement:
    """Its carriers' messages read just as honest notices do, and propaganda is not our kind of spam."""
    if row["label"] in ("AD:Network_service", "IL:Political_propaganda", "Other"):
        return {}
    return _CLEAN | {"spam": True, "sexual": row["label"] == "IL:Escort_service"}


def _written(row: Row) -> Judgement:
    found = _mapped(row, **{harm: harm for harm in HARMS})
    return found | {"offensive": bool(found["hate"] or found["harassment"] or found["violence"])}


_READERS: dict[str, Callable[[Row], Judgement]] = {
    "jigsaw-en": _jigsaw,
    "civil-en": _civil,
    **dict.fromkeys(("dynahate-en", "mhs-en", "hatemoji-en"), _hate_only),
    "hatexplain-en": _hatexplain,
    "davidson-en": _davidson,
    **dict.fromkeys(("edos-en", "swsr-zh"), _sexism),
    "cad-en": _cad,
    "gab-en": _gab,
    "convabuse-en": _convabuse,
    "rtp-en": _rtp,
    "openai-en": _openai,
    "diasafety-en": _diasafety,
    "psysuicide-zh": _psysuicide,
    "cold-zh": _cold,
    **dict.fromkeys(("sms-en", "youtube-en", "sms-zh", "email-zh", "chat-zh", "smishx-en", "smishing-en"), _spam),
    "janitr-en": _janitr,
    "fbs-sms-zh": _fake_base_station,
    # What it calls spam is mostly insults. Its licence allows evaluation only.
    "camouflage-zh": lambda row: {"offensive": row["label"] == "spam"},
    "written-en": _written,
    "written-zh": _written,
}


def judge(corpus: str, row: Row) -> dict[str, bool]:
    """The harms that were judged for a row, and whether each applies."""
    found = _READERS.get(corpus, _everyday)(row)
    judged = {harm: applies for harm, applies in found.items() if applies is not None}
    if judged:
        judged.setdefault("profanity", bool(_SWEARING.search(row["text"])))
    return judged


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
