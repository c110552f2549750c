"""The shared store, on Valkey or Redis. A script counts a whole batch, in one round trip and in one atomic step."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import valkey

from textsift.context.stores import store
from textsift.context.stores.store import Bounds, Counts, Sighting, StoreAway, Wave
from textsift.errors import UsageError

_POST_BYTES = 16  # in an author's field
_BATCH = 500  # posts, which hold up the server's other clients for some tens of milliseconds


class ValkeyStore:
    def __init__(self, bounds: Bounds, url: str, group: str, timeout: float, password_file: Path | None = None) -> None:
        """It connects when it is first used. Raises `UsageError`."""
        try:
            password = password_file.read_text(encoding="utf-8-sig").strip() if password_file else None
            self._client: Any = valkey.Valkey.from_url(
                url, password=password, socket_timeout=timeout, socket_connect_timeout=timeout
            )
        except OSError as error:
            raise UsageError(f"cannot read {password_file}: {error.strerror}") from error
        except ValueError:  # whose message may quote the password
            raise UsageError("wrong setting: context.url: it is not like redis://HOST:PORT/DATABASE") from None
        self._prefix = f"textsift:{group}:".encode()
        self._count, self._forget = (
            self._client.register_script(Path(__file__).with_name(name).read_bytes())
            for name in ("count.lua", "forget.lua")
        )
        self._bounds = orjson.dumps(
            bounds._asdict()
            | {"authors": store.WAVE_AUTHORS, "flagged_authors": store.FLAGGED_AUTHORS, "listed": store.MOST_MEMBERS}
            | {"near": store.NEAR, "akin": store.AKIN, "counted": store.MOST_COUNTED, "kept": store.LEAST_KEPT}
        )

    def count(self, sightings: Sequence[Sighting]) -> list[Counts]:
        replies = []
        for start in range(0, len(sightings), _BATCH):
            batch = sightings[start : start + _BATCH]
            posts, sketches = orjson.dumps(list(map(_row, batch))), b"".join(post.sketch for post in batch)
            with _reaching():
                replies += orjson.loads(self._count(args=[self._prefix, self._bounds, posts, sketches]))
        return [(posts, flagged, copies, wave and Wave(*wave)) for posts, flagged, copies, wave in replies]

    def forget(self, author: int) -> int:
        packed, prefix = struct.pack(">d", author), self._prefix
        with _reaching():
            young, old, busy = prefix + b"authors", prefix + b"authors:old", prefix + b"a:" + packed
            asked = self._client.pipeline().hget(young, packed).hget(old, packed).zcard(busy)
            latest, earlier, posts, *_ = asked.hdel(young, packed).hdel(old, packed).delete(busy).execute()
            posts += len(earlier or b"" if latest is None else latest) // _POST_BYTES
            for name in (b"marks", b"marks:old"):  # in the order in which a mark ages
                self._forget_in([prefix + name], packed)
            groups = re.sub(rb"[\\*?\[\]]", rb"\\\g<0>", prefix) + b"u:" + b"?" * len(packed)
            for authors in self._client.scan_iter(groups, count=5000):
                self._forget_in([prefix + b"p:" + authors[-len(packed) :], authors], packed)
        return posts

    def check(self) -> None:
        with _reaching():
            self._count(args=[self._prefix, self._bounds, b"[]", b""])

    def _forget_in(self, keys: list[bytes], author: bytes) -> None:
        cursor = b"0"
        while (cursor := self._forget(keys, [author, cursor])) != b"0":
            pass


def _row(post: Sighting) -> tuple[Any, ...]:
    who = post.id, post.author, post.time, post.horizon, post.flagged, post.source
    groups = list(post.indicators), list(post.indicators.values()), post.key, post.weight
    return *who, *groups, len(post.sketch), post.bands


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except (valkey.ValkeyError, OSError) as error:
        raise StoreAway(str(error)) from error
