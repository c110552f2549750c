"""A console in a process of its own, and the verdicts that a worker might have written for it."""

from collections.abc import Mapping
from typing import Any

import httpx

from harness.brokers import free_port
from harness.workers import Site, Values, WorkerProcess
from textsift.console import accounts
from textsift.console.storage.database import Database

HARMS = ("offensive", "hate", "harassment", "self_harm", "violence", "sexual")


def verdict(id: object, action: str, scores: Mapping[str, float], topic: str, partition: int, offset: int) -> Values:
    """In the starters' shape. Each of the `scores`, for `spam` or a harm, has reached its threshold."""
    spam = scores.get("spam", 0.0123)
    harms = dict(sorted((dict.fromkeys(HARMS, 0.0012) | dict(scores)).items(), key=lambda item: -item[1]))
    harms.pop("spam", None)
    both = dict(sorted({"ham": round(1 - spam, 4), "spam": spam}.items(), key=lambda item: -item[1]))
    topics = {f"subject-{number}": round(0.5 / 2**number, 4) for number in range(12)}
    return {
        "schema": 1,
        "id": id,
        "source": {"topic": topic, "partition": partition, "offset": offset},
        "action": action,
        "because": [
            {"model": "spam" if label == "spam" else "labels", "label": label, "score": score, "threshold": 0.2}
            for label, score in scores.items()
        ],
        "policy": "7be0c2d4",
        "truncated": False,
        "results": {
            "spam": {"labels": list(both)[:1], "scores": both, "model": "3f2a91c0"},
            "labels": {"labels": [label for label in scores if label != "spam"], "scores": harms, "model": "90ab11e3"},
            "topic": {"labels": ["subject-0"], "scores": topics, "model": "c41d0a9e"},
        },
    }


class Team:
    """A site's console, with its topics and its database."""

    def __init__(self, site: Site, url: str) -> None:
        self.site, self.url, self.port = site, url, free_port()
        self.decisions, self.appeals = f"{site.group}.decisions", f"{site.group}.appeals"
        self.address = f"http://127.0.0.1:{self.port}"
        self.database = Database(url)

    def values(self, console: Values | None = None, **changes: Any) -> Values:
        own = {"database": self.url, "port": self.port, "decisions": self.decisions, "appeals": self.appeals}
        return self.site.values(console=own | {"audit_share": 0} | (console or {}), **changes)

    def process(self, fresh: bool = False, **changes: Any) -> WorkerProcess:
        """The site stops it."""
        values = self.values(**changes) | {"http": {"port": self.port}}
        self.site.workers.append(console := WorkerProcess(values, self.site.folder, ["console", "serve"], fresh))
        return console

    def moderator(self, name: str) -> httpx.Client:
        """A new user's client of the API."""
        with self.database.writing() as db:
            token = accounts.issue(db, accounts.add(db, name, "moderator", None), "token", 0)
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.address, headers=headers, timeout=60, trust_env=False, verify=False)
