"""The packed stamps of the default store's authors."""

import random

import pytest

from textsift.context.stores.authors import Authors


@pytest.mark.parametrize("most", [400, 5000])
def test_authors_who_share_buckets_keep_their_own_counts_through_every_generation(most):
    """Each posts again before two generations have passed, so none may be lost."""
    draw, authors, time = random.Random(most), Authors(most, lifetime=1e9), 1000
    names = [draw.getrandbits(52) for _ in range(most // 40)]
    seen = {name: [] for name in names}
    for _ in range(120):
        for name in names + draw.choices(names[:2], k=5):
            time += 1
            authors.turn(now=0)
            seen[name].append(stamp := -time if draw.random() < 0.3 else time)
            first = time - 8 * len(names)
            inside = [each for each in seen[name] if abs(each) >= max(first, 1)]
            expected = sum(each > 0 for each in inside), sum(each < 0 for each in inside)
            assert authors.count(name, stamp, max(first - 1, 0), max(first, 1), time) == expected
        gone = draw.choice(names)
        assert authors.forget(gone) > 0 and authors.forget(gone) == 0
        seen[gone].clear()
