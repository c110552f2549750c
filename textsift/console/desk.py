"""What the pages and the threads of one console share."""

from collections import deque

from textsift.config.settings import ConsoleSettings
from textsift.console.cases import quality
from textsift.console.storage.database import Database

_QUICKLY_COUNTED = 10_000  # cases


class Desk:
    def __init__(self, database: Database, settings: ConsoleSettings) -> None:
        self.database, self.settings = database, settings
        self.troubles: dict[str, str] = {}  # by the name of the thread that has it
        self.unmarked = deque[int](maxlen=100)  # posts that were shown without their deciding words
        self._backlog: quality.Backlog | None = None

    def now(self) -> float:
        return self.database.clock()

    def backlog(self, recount: bool = False) -> quality.Backlog:
        """A short queue is counted for each caller, and a very long one only for the upkeep."""
        if recount or self._backlog is None or self._backlog.cases <= _QUICKLY_COUNTED:
            with self.database.reading() as db:
                self._backlog = quality.backlog(db)
        return self._backlog
