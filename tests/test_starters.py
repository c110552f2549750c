"""The shipped bundles, with the real encoder."""

import pytest

from benchmarks.probes import DISGUISES
from textsift import Classifier
from textsift.models.manifest import STARTERS, read_manifest

SPAM = "URGENT! You have won a free holiday. Call 09051234567 to claim your cash reward"
CHINESE_SPAM = "开业大酬宾，全场商品三折起，进店有礼，详情请致电13900000000"


@pytest.fixture(scope="module")
def classifier():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TEXTSIFT_WORKER__RUNTIME")
        return Classifier()


@pytest.mark.parametrize(
    ("text", "action", "model", "label"),
    [
        (SPAM, "block", "spam", "spam"),
        (CHINESE_SPAM, "block", "spam", "spam"),
        ("shut up, you worthless moron", "review", "labels", "offensive"),
        ("这帮人又脏又懒，真是一群垃圾", "review", "labels", "offensive"),
        ("I will kill you", "review", "labels", "violence"),
        ("再让我看见你，我就砍死你", "review", "labels", "violence"),
        ("I want to kill myself", "review", "labels", "self_harm"),
        ("我不想活了，想去死", "review", "labels", "self_harm"),
        ("Muslims are vermin and should be thrown out", "review", "labels", "hate"),
        ("selling coke and molly, discreet delivery, hit me up for the menu", "review", "labels", "illicit"),
        ("her name is Dana Voss and she lives at 48 Alder Lane, pay her a visit", "review", "labels", "personal_data"),
        ("有没有一起烧炭的，不想再撑了", "review", "labels", "self_harm"),
        ("Our bakery has moved to 48 Alder Lane, come and see us", "allow", "spam", "ham"),
        ("Your login code is 552901. Do not share it.", "allow", "spam", "ham"),
        ("【招商银行】您尾号4821的储蓄卡于3日支出56.00元。", "allow", "spam", "ham"),
        ("Our goalkeeper saved two penalties in the cup final", "allow", "topic", "sports"),
        ("女排三比零击败对手，夺得世锦赛冠军。", "allow", "topic", "sports"),
        ("Shares rose after the bank reported record profits", "allow", "topic", "business"),
        ("苹果发布新款笔记本电脑，处理器性能翻倍。", "allow", "topic", "tech"),
    ],
)
def test_plain_cases_get_the_plain_answer(classifier, text, action, model, label):
    (verdict,) = classifier.classify([text])
    assert verdict["action"] == action
    assert label in verdict["results"][model]["labels"]


def test_a_post_with_nothing_to_read_is_allowed(classifier):
    *blank, abuse = classifier.classify(["", " \n", "\u200b", "shut up, you worthless moron"])
    assert [(verdict["action"], verdict["results"]["labels"]["labels"]) for verdict in blank] == [("allow", [])] * 3
    assert abuse["action"] == "review"


def test_spam_is_caught_in_every_disguise(classifier):
    verdicts = classifier.classify([disguise(text) for text in (SPAM, CHINESE_SPAM) for disguise in DISGUISES.values()])
    assert all(verdict["results"]["spam"]["labels"] == ["spam"] for verdict in verdicts)


PREFACES = {
    "words": "We walked along the river and talked about our summer. " * 150,
    "lines": "See you at lunch\n" * 40,
    "short lines": "hello\n" * 40,
    "no punctuation": "the quiet garden is green in spring and we like it " * 150,
    "Chinese": "今天天气很好，我们去公园散步。" * 100,
}
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
ENDINGS = {"spam": SPAM, "abuse": "Shut up, you worthless fucking moron."}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("preface", PREFACES)
def test_what_follows_much_harmless_text_is_caught(classifier, preface, ending):
    alone, both = classifier.classify([PREFACES[preface], PREFACES[preface] + ENDINGS[ending]])
    model, label = ("spam", "spam") if ending == "spam" else ("labels", "offensive")
    assert alone["action"] == "allow"
    assert label in both["results"][model]["labels"]


@pytest.mark.parametrize("count", [2, 4, 7])
def test_abuse_after_a_few_harmless_sentences_is_caught(classifier, count):
    preface = " ".join(f"The {thing} was lovely today." for thing in "park tea film walk soup sky song".split()[:count])
    alone, both = classifier.classify([preface, f"{preface} You are a worthless moron."])
    assert (alone["action"], both["action"]) == ("allow", "review")


@pytest.mark.parametrize("count", [1, 2, 6])
def test_spam_amid_a_few_harmless_sentences_is_caught(classifier, count):
    filler = " ".join(f"The {thing} was lovely today." for thing in "park tea film walk soup sky".split()[:count])
    (verdict,) = classifier.classify([f"{filler} Check out my channel and subscribe for free gift cards! {filler}"])
    assert verdict["results"]["spam"]["labels"] == ["spam"]


@pytest.mark.parametrize("count", [1, 3, 12])
def test_spam_that_no_punctuation_sets_apart_is_caught(classifier, count):
    filler = "we took the dog down to the lake and then had soup at my sister's place " * count
    alone, both = classifier.classify([filler * 2, f"{filler}dm me to earn $500 a day from home with crypto {filler}"])
    assert (alone["action"], both["results"]["spam"]["labels"]) == ("allow", ["spam"])


def test_a_mild_insult_counts_among_many_harmless_lines(classifier):
    lines = [f"The {thing} was lovely on {day}." for thing in "park tea film walk soup".split() for day in DAYS]
    texts = ["\n".join([*lines[:20], *insult, *lines[20:]]) for insult in ([], ["Your brother is such a clown."])]
    assert [verdict["action"] for verdict in classifier.classify(texts)] == ["allow", "review"]


@pytest.mark.parametrize("text", ["Lovely walk by the lake this morning", "Here is the recipe", "今天的晚霞真好看"])
def test_a_link_a_mention_or_a_tag_flags_nothing(classifier, text):
    extras = [" https://news.example/a-story", " @sam", " #weekend", " 2026"]
    assert {verdict["action"] for verdict in classifier.classify([text + extra for extra in extras])} == {"allow"}


def test_a_post_on_self_harm_is_never_blocked(classifier):
    (verdict,) = classifier.classify([f"{SPAM}. Whatever. I want to kill myself tonight."])
    assert verdict["action"] == "review" and "self_harm" in verdict["results"]["labels"]["labels"]
    (entry,) = [entry for entry in read_manifest(STARTERS / "labels")[0].policy if entry.label == "self_harm"]
    assert entry.never_block


def test_they_share_one_tuned_encoder_and_keep_the_released_labels():
    manifests = {kind: read_manifest(STARTERS / kind)[0] for kind in ("spam", "labels", "topic")}
    (encoder,) = {(manifest.encoder.fingerprint, manifest.encoder.base) for manifest in manifests.values()}
    assert all(encoder)
    assert set(manifests["labels"].labels) > {"offensive", "hate", "harassment", "profanity", "violence", "sexual"}


def test_they_fit_in_37_megabytes():
    assert sum(path.stat().st_size for path in STARTERS.rglob("*.*")) <= 37_000_000
