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
def segmenter() -> Any:
    with warnings.catch_warnings():  # jieba's source has stray escapes, and imports a retired package
        warnings.simplefilter("ignore")
        import jieba

    jieba.setLogLevel(logging.WARNING)
    tokenizer = jieba.Tokenizer()
    # Left to itself, jieba loads its dictionary from a file that anyone may have put in the temporary folder.
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer


def word_spans(text: str) -> list[Span]:
    spans = []
    for run in _RUNS.finditer(text):
        if run[1]:
            spans += [(run.start() + start, run.start() + end) for _, start, end in segmenter().tokenize(run[1])]
        else:
            spans.append(run.span())
    return spans


def words(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]
