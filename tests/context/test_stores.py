"""One suite for both stores."""

import random
import signal

import pytest

from benchmarks.context.campaigns import campaigns
from harness.brokers import until
from harness.valkey import Valkey
from tests.context.conftest import crowd, observe, post, tracker_of
from textsift.config.settings import ContextSettings
from textsift.context.stores.memory import MemoryStore
from textsift.context.stores.store import Bounds
from textsift.context.tracker import Tracker, digest

RAID = "nobody wants you here, just delete your account"


def authors(contexts):
    return [tuple(context.message["author"].values()) for context in contexts]


def waves(contexts):
    return [tuple(context.message["wave"].values())[1:] if "wave" in context.message else None for context in contexts]


def test_counts_equal_a_recount_of_the_window(tracker):
    chance, rows, time = random.Random(1), [], 0
    for _ in range(600):
        time += chance.choice([0, 1, 30, 60, 60, 300] * 20 + [3600, 9000])
        rows.append((f"u{chance.randrange(12)}", time, chance.random() < 0.3))
    posts = [post(RAID, *row) for row in rows]
    contexts = [context for start in range(0, 600, 37) for context in observe(tracker, posts[start : start + 37])]
    for i, (author, time, _) in enumerate(rows):
        window = [(name, flagged) for name, at, flagged in rows[: i + 1] if at > time - 3600]
        own, people = [flagged for name, flagged in window if name == author], len({name for name, _ in window})
        assert authors(contexts[i : i + 1]) == [(len(own), sum(own))]
        whole = len(window), people, sum(flagged for _, flagged in window)
        assert waves(contexts[i : i + 1]) == [whole if people >= 5 else None]


def test_one_author_makes_no_wave_and_five_do(tracker):
    assert waves(observe(tracker, [post(RAID) for _ in range(20)])) == [None] * 20
    assert waves(observe(tracker, crowd(RAID, range(4)))) == [None, None, None, (24, 5, 0)]


def test_a_wave_is_announced_whenever_its_authors_double_and_again_after_a_lull(tracker):
    first = crowd("go to https://gifts.example/{}", range(45))
    told = [context.announcement for context in observe(tracker, first) if context.announcement]
    assert [each["authors"] for each in told] == [5, 10, 20, 40] and len({each["id"] for each in told}) == 1
    assert (told[0]["kind"], told[0]["indicator"]) == ("host", "gifts.example")
    offsets = [subject.post.record.offset for subject, _ in first]
    assert [[member["offset"] for member in each["members"]] for each in told[::3]] == [offsets[:5], offsets[30:40]]
    later = observe(tracker, crowd("gifts.example again", range(6), after=9000))
    assert [context.announcement["authors"] for context in later if context.announcement] == [5]


def test_a_replay_gets_the_same_answers_and_counts_once(tracker):
    posts = crowd(RAID, [*range(8)] * 2, flagged=True)
    first = observe(tracker, posts)
    assert observe(tracker, posts[3:]) == first[3:]
    last = observe(tracker, [post(RAID, "u0", 1)])
    assert (authors(last), waves(last)) == ([(3, 2)], [(17, 8, 16)])


def test_a_backlog_is_no_burst_in_any_order(tracker):
    posts = [post(RAID, f"u{i % 7}", i * 4000) for i in range(70)]
    random.Random(0).shuffle(posts)
    contexts = observe(tracker, posts)
    assert set(authors(contexts)) == {(1, 0)} and set(waves(contexts)) == {None}


def test_a_post_that_was_overtaken_by_seconds_counts_those_before_it(tracker):
    assert authors(observe(tracker, [post(after=after) for after in (5, 9, 1, 3)]))[-1] == (4, 0)


@pytest.mark.parametrize("time", [1_790_000_000, 4e9, "9999-12-31", 0])
def test_a_post_from_another_time_does_not_empty_the_window(tracker, time):
    observe(tracker, crowd(RAID, range(6)))
    observe(tracker, [post(RAID, "u0", at=time)])
    last = observe(tracker, [post(RAID, "u0", 5), post(RAID, "u9", 6)])
    assert authors(last)[0] == (2, 0) and waves(last)[1][0] == 8 and waves(last)[1][1] >= 6


@pytest.mark.parametrize("time", [None, "soon", -1, 1e300, float("nan"), True, [1], {"a": 1}, "", 10**40])
def test_a_bad_time_gives_way_to_the_records(tracker, time):
    assert authors(observe(tracker, [post(), post(at=time)])) == [(1, 0), (2, 0)]


def test_only_a_usable_author_gets_context(tracker):
    names = [None, "", " ", {"id": 1}, ["a"], True, 42, "42", 42.0, "\ud800" * 100_000]
    contexts = observe(tracker, [post(author=name) for name in names])
    assert contexts[:6] == [None] * 6 and authors(contexts[6:]) == [(1, 0), (2, 0), (3, 0), (1, 0)]


def test_a_wave_is_suspect_by_a_good_share_of_flags_from_several_authors(tracker):
    one_abuser = [post("@sam", "abuser", flagged=True) for _ in range(15)] + crowd("@sam", range(5))
    few = crowd("@kim", range(40)) + crowd("@kim", range(40, 46), flagged=True)
    many = crowd("@lee", range(10)) + crowd("@lee", range(10, 20), flagged=True)
    assert [observe(tracker, posts)[-1].suspect for posts in (one_abuser, few, many)] == [False, False, True]
    assert observe(tracker, [post("@kim @lee")])[0].message["wave"]["posts"] == 21  # a larger wave is no cover


def test_a_forgotten_author_leaves_every_count(tracker):
    observe(tracker, [*crowd(RAID, range(7)), post(RAID, "u0", flagged=True), *crowd("@kim", range(4))])
    assert tracker.store.forget(digest("u0")) == 3
    last = observe(tracker, [post(RAID, "u8"), post("@kim", "u8"), post("@kim", "u9"), post("", "u0")])
    assert waves(last)[:3] == [(7, 7, 0), None, (5, 5, 0)] and authors(last)[3] == (1, 0)


def test_a_busy_author_is_forgotten_too(tracker):
    assert authors(observe(tracker, [post(after=i, flagged=i < 5) for i in range(40)]))[-1] == (40, 5)
    assert tracker.store.forget(digest("sam")) == 40
    assert authors(observe(tracker, [post(after=40)])) == [(1, 0)]


def test_the_stores_agree_on_campaigns_among_chatter(valkey):
    chance = random.Random(2)
    words = (
        "the a we you love hate this that song game today never always good bad play see zorp 今天 天气 比赛".split()
    )
    chatter = [" ".join(chance.choices(words, k=chance.randrange(1, 9))) for _ in range(300)]
    writers = [*campaigns("zh", chatter, 0).values(), *campaigns("en", chatter, 1).values()]
    texts = chatter + [chance.choice(writers)(chance) for _ in range(500)]
    chance.shuffle(texts)
    posts = [post(text, chance.randrange(200), i * 12, chance.random() < 0.3) for i, text in enumerate(texts)]
    in_memory, shared = (observe(tracker_of(url=url, timeout_seconds=60), posts) for url in ("", valkey.url))
    assert in_memory == shared and sum(context.suspect for context in shared) > 10


def test_workers_of_a_group_share_counts_in_one_round_trip_a_batch_and_store_no_text(valkey):
    valkey.client.flushall()
    one, other, stranger = (tracker_of(group, url=valkey.url, timeout_seconds=60) for group in "aab")
    observe(one, crowd("zorblex at gifts.example", range(3)))
    valkey.client.config_resetstat()
    batch = [post("zorblex at gifts.example", f"someone{i}") for i in range(200)]
    assert waves(observe(other, batch))[1] == (5, 5, 0)
    assert valkey.client.info("commandstats")["cmdstat_evalsha"]["calls"] == 1
    assert waves(observe(stranger, batch))[1] is None
    valkey.client.config_set("rdbcompression", "no")
    for key in valkey.client.scan_iter():
        assert valkey.client.ttl(key) > 3600
        assert not any(word in key + valkey.client.dump(key) for word in (b"zorb", b"gifts", b"someone"))


def test_a_replay_counts_once_even_after_its_answers_have_gone(valkey):
    tracker, posts = tracker_of("late", url=valkey.url, timeout_seconds=60), crowd(RAID, [0, 1, 2, 0, 3, 4, 5])
    for some in (posts[:3], posts, posts):
        last = observe(tracker, some)
        valkey.client.delete("textsift:late:answers")
    assert waves(last)[-1] == (7, 6, 0) and authors(last)[0] == (2, 0)


def test_past_the_bound_the_oldest_authors_and_waves_go(url):
    tracker = tracker_of(url=url, max_posts=1000, timeout_seconds=60)
    for start in range(0, 3000, 50):
        observe(tracker, crowd(f"@name{start}", range(start, start + 50)))
    last = observe(tracker, [post("@name2950", "u2001", 5), post("@name0", "u900", 5)])
    assert (authors(last), waves(last)) == ([(2, 0), (1, 0)], [(51, 51, 0), None])
    if url:
        client, prefix = tracker.store._client, tracker.store._prefix
        assert sum(key.startswith(prefix + b"p:") for key in client.scan_iter()) <= 5


def test_a_flood_does_not_crowd_out_a_slow_wave(url):
    tracker = tracker_of(url=url, max_posts=10_000, timeout_seconds=60)
    for start in range(0, 2400, 20):
        flood = observe(tracker, crowd("@kim", range(start, start + 20)))
        if start % 100 == 0:
            slow = observe(tracker, crowd("@lee", [start]))
    assert waves(slow) == [(24, 24, 0)] and 250 <= waves(flood)[-1][0] <= 1000


def test_idle_counts_expire_by_the_stores_own_clock():
    settings, clock = ContextSettings(), [1e6]
    tracker, counts = Tracker(settings, MemoryStore(Bounds.of(settings), lambda: clock[0])), []
    for wait in (0, 7300, 15_000):
        clock[0] += wait
        counts += authors(observe(tracker, [post()]))
    assert counts == [(1, 0), (2, 0), (1, 0)]


def test_valkey_bounds_its_marks(valkey):
    tracker = tracker_of("bounded", url=valkey.url, max_posts=1000, timeout_seconds=60)
    for start in range(0, 1000, 50):
        observe(tracker, crowd("@name{}", range(start, start + 50)))
    assert 333 <= sum(valkey.client.hlen(f"textsift:bounded:{name}") for name in ("marks", "marks:old")) <= 2 * 383


@pytest.mark.parametrize("fault", ["hung", "killed", "full"])
def test_posts_go_on_without_a_store_that_is_away_and_with_it_once_it_is_back(valkey, fault):
    server = Valkey().start()
    try:
        tracker = tracker_of(url=server.url, timeout_seconds=0.2 if fault == "hung" else 60)
        breaks, mends = {
            "hung": (
                lambda: server.process.send_signal(signal.SIGSTOP),
                lambda: server.process.send_signal(signal.SIGCONT),
            ),
            "killed": (server.stop, server.start),
            "full": (
                lambda: server.client.config_set("maxmemory", 1),
                lambda: server.client.config_set("maxmemory", 0),
            ),
        }[fault]
        breaks()
        with_author, without = observe(tracker, [post(), post(author=None)])
        assert (with_author.message, without, tracker.away) == ({"unavailable": True}, None, True)
        mends()
        until(lambda: "author" in observe(tracker, [post()])[0].message)
    finally:
        server.stop()
