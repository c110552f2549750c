"""The demo's console, of which nothing is kept."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from textsift.config.settings import ConsoleSettings, Settings
from textsift.console import accounts
from textsift.console.service import console
from textsift.console.storage.database import Database


@contextmanager
def trial_console(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """On a free port. Gives its address, and an admin's name and password."""
    with tempfile.TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/console.db")) as database:
        password_hash = accounts.hashed(password := secrets.token_hex(6))
        with database.writing() as db:
            admin = accounts.add(db, "demo", "admin", password_hash)
        with console(settings.model_copy(update={"console": ConsoleSettings(port=0)}), database) as address:
            yield address, admin.name, password
