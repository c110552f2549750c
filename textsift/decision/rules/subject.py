"""A post as the rules see it."""

import re
from functools import cached_property

from textsift.decision.rules.folding import readings
from textsift.decision.rules.links import hosts_in_link, hosts_in_text, link_readings, site_of
from textsift.decision.rules.words import Words
from textsift.messages.posts import Post

_AFTER_A_SCHEME = re.compile(r"//([\w-]++(?:\.[\w-]++)*+)")


class Subject:
    """Each form is worked out once, if anything asks for it."""

    def __init__(self, post: Post) -> None:
        self.post = post

    @cached_property
    def readings(self) -> list[str]:
        return readings(self.post.text)

    @cached_property
    def words(self) -> list[Words]:
        return [Words(reading) for reading in self.readings]

    @cached_property
    def link_readings(self) -> list[str]:
        return link_readings(self.post.text)

    @cached_property
    def hosts(self) -> list[str]:
        written = [host for reading in self.link_readings for host in hosts_in_text(reading)]
        return list(dict.fromkeys(written + [host for link in self.post.links for host in hosts_in_link(link)]))

    @cached_property
    def links(self) -> list[str]:
        """The hosts that a reader could go to, and not `notes.txt` or `fine.thanks`."""
        return [host for host in self.hosts if site_of(host) or host in self._after_schemes]

    @cached_property
    def _after_schemes(self) -> set[str]:
        return {name for text in [*self.link_readings, *self.post.links] for name in _AFTER_A_SCHEME.findall(text)}
