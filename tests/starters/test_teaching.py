"""What the student takes from the teachers' scores."""

import pytest

from starters.judgements import HARMS
from starters.mixture import thinned
from starters.sources import Post

UNJUDGED = Post("a text", frozenset(), frozenset(HARMS), "en")
HARMLESS = Post("a text", frozenset(), frozenset(), "en")
SPAM = Post("a text", frozenset({"spam"}), frozenset(), "en", labelled=True)


def scores(**some):
    return dict.fromkeys(HARMS, 0.001) | some


@pytest.mark.parametrize(
    ("post", "given", "settled"),
    [
        (HARMLESS, scores(), True),
        (HARMLESS, scores(profanity=0.9), True),
        (HARMLESS, scores(hate=0.1), False),
        (UNJUDGED, scores(), False),
        (SPAM, scores(spam=0.9), True),
        (SPAM, scores(spam=0.5), False),
        (SPAM, scores(spam=0.9, illicit=0.5), False),
    ],
)
def test_a_teacher_is_spared_only_the_posts_on_which_the_starters_and_the_label_agree(post, given, settled):
    assert post.settled_by(given.values()) == settled


def test_a_teacher_settles_what_nobody_judged_and_cannot_overturn_a_label():
    taught = UNJUDGED.taught_by(scores(hate=0.9, violence=0.4))
    assert (taught.harms, taught.unknown, taught.target("violence")) == ({"hate"}, {"violence"}, 0.4)
    assert (kept := SPAM.taught_by(scores())).harms == {"spam"} and kept.target("spam") > 0.5


def test_only_plainly_harmless_posts_are_thinned_out():
    hard = [HARMLESS, HARMLESS.taught_by(scores(hate=0.3)), SPAM.taught_by(scores(spam=0.99))] * 3
    assert thinned(hard) == hard and len(thinned([HARMLESS.taught_by(scores())] * 9)) == 3
