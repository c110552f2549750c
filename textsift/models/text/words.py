"""Words of a normalised text: by jieba for Chinese, and by letters for the rest."""

import logging
import re
import warnings
from functools import cache
from typing import Any

from textsift.models.text.normalise import Span

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_RUNS = re.compile(rf"([{HAN}]+)|[^\W{HAN}]+(?:'[a-z]+)?|[\u2600-\u27bf\U0001f000-\U0001faff$£€¥]")


@cache
def _segmenter() -> Any:
    with warnings.catch_warnings():  # jieba's source has stray escapes, and imports a retired package
        warnings.simplefilter("ignore")
        import jieba

    jieba.setLogLevel(logging.WARNING)
    segmenter = jieba.Tokenizer()
    # Left to itself, jieba loads its dictionary from a file that anyone may have put in the temporary folder.
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


def word_spans(text: str) -> list[Span]:
    spans = []
    for run in _RUNS.finditer(text):
        if run[1]:
            spans += [(run.start() + start, run.start() + end) for _, start, end in _segmenter().tokenize(run[1])]
        else:
            spans.append(run.span())
    return spans


def words(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]
