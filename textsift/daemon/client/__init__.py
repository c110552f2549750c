"""The one package that imports kafka-python. It speaks in our records and errors, and avoids the client's traps."""

from textsift.daemon.client import patches  # noqa: F401
from textsift.daemon.client.cluster import Cluster
from textsift.daemon.client.errors import Refused, TooLarge, Unavailable
from textsift.daemon.client.member import Member
from textsift.daemon.client.reader import Reader
from textsift.daemon.client.writer import Writer

__all__ = ["Cluster", "Member", "Reader", "Refused", "TooLarge", "Unavailable", "Writer"]
