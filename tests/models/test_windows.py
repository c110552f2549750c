import numpy as np
import pytest

from textsift.models.spam.windows import worst_windows
from textsift.models.text.ngrams import HAN_COUNT, find_ngrams

SYLLABLES = np.zeros(HAN_COUNT, np.int16)


def windows(texts, spam):
    """Under a model for which the n-grams of `spam` count for it, and all others against."""
    found = find_ngrams(texts, SYLLABLES)
    pulls = np.where(np.isin(found.buckets, find_ngrams([spam], SYLLABLES).buckets) & (found.sizes > 1), 1.0, -0.5)
    return {row: texts[row][a:b] for row, (a, b) in worst_windows(texts, found, pulls, np.ones(len(pulls))).items()}


@pytest.mark.parametrize(
    ("filler", "spam"),
    [
        ("a good dog took a long walk ", "win free prizes here every single minute by texting us"),
        ("今天天气很好,", "开业大酬宾全场商品三折起进店有礼,"),
    ],
)
def test_a_window_is_the_message_wherever_it_lies(filler, spam):
    texts = [f"{spam} {filler * 9}", f"{filler * 5}{spam} {filler * 4}", filler * 9 + spam]
    assert windows(texts, spam) == dict.fromkeys(range(3), spam)


def test_a_text_with_no_run_of_words_of_a_messages_length_has_no_window():
    assert list(windows(["", "too short", "x" * 500, "word " * 100], "word")) == [3]
