import itertools
import uuid

import pytest

from textsift.config.settings import ContextSettings, Route
from textsift.context.tracker import Tracker
from textsift.decision.rules.subject import Subject
from textsift.messages.posts import read_post
from textsift.messages.records import Partition, Record

START = 1_700_000_000
ROUTE = Route(time_field="at")
_OFFSETS = itertools.count()


def post(text="", author="sam", after=0, flagged=False, **fields):
    """A post from Kafka, `after` so many seconds, with its flag."""
    read = read_post({"text": text, "author": author, "at": START + after} | fields, ROUTE, [], 1)
    read.record = Record(Partition("posts", 0), next(_OFFSETS), timestamp=START * 1000)
    return Subject(read), flagged


def crowd(text, authors, after=0, flagged=False):
    return [post(text.format(i), f"u{i}", after + i / 1000, flagged) for i in authors]


def observe(tracker, posts):
    return tracker.observe(*zip(*posts, strict=True))


def tracker_of(group=None, **settings):
    settings = ContextSettings(**settings)
    return Tracker.open(settings, group or f"[{uuid.uuid4().hex}]")


@pytest.fixture(params=["memory", "valkey"])
def url(request):
    return request.getfixturevalue("valkey").url if request.param == "valkey" else ""


@pytest.fixture
def tracker(url):
    return tracker_of(url=url, timeout_seconds=60)
