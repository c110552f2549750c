"""What the console refuses, and what it must not leave behind."""

import os
from importlib.resources import files

import pytest
from alembic.config import Config
from argon2 import PasswordHasher
from sqlalchemy import inspect

from tests.console.conftest import both_databases
from textsift.console import accounts
from textsift.console.cases import erasure, waves
from textsift.console.refusals import TooOften
from textsift.console.storage import database, tables
from textsift.console.web.access import COOKIE, form_token
from textsift.errors import UsageError

LATER = """
from alembic import op

revision, down_revision = "later", {!r}


def upgrade():
    op.execute("CREATE TABLE later (id INTEGER)")
"""


def test_a_form_needs_its_own_sessions_token_and_comes_from_no_other_site(office):
    ann, bob = office.person("ann"), office.person("bob")

    def status(signer, site):
        headers = {"Cookie": f"{COOKIE}={ann.cookie}", "Sec-Fetch-Site": site}
        return office.http.post("/next", data={"csrf": form_token(signer.cookie)}, headers=headers).status_code

    assert [status(bob, "same-origin"), status(ann, "cross-site"), status(ann, "same-site")] == [403] * 3
    assert status(ann, "same-origin") == 303


def test_wrong_passwords_for_a_name_are_limited_whatever_their_addresses(office, monkeypatch):
    monkeypatch.setattr(accounts, "_HASHER", PasswordHasher(1, 8, 1))
    with office.database.writing() as db:
        accounts.add(db, "ann", "moderator", accounts.hashed("a long password"))
    assert not any(accounts.check_password(office.database, "ann", "a guess", f"address {n}") for n in range(25))
    with pytest.raises(TooOften):
        accounts.check_password(office.database, "ann", "a long password", "another address")


def test_forgetting_leaves_no_link_key_channel_or_wave_of_a_decided_post(office):
    wave = {"id": "w1", "posts": 5, "authors": 5, "flagged": 5}
    text, more = '<a href="https://zebra.example">see</a>', {"context": {"wave": wave}}
    office.receive(office.post("p1", text=text, topic="forum", more=more, author="u1", channel="okapi"))
    with office.database.writing() as db:
        waves.note(db, waves.WaveNews.read(wave | {"indicator": "quagga.example", "members": []}), office.now)
    office.person("ann").work()

    def traces():
        with office.database.reading() as db:
            stored = repr([db.execute(table.select()).all() for table in (tables.posts, tables.waves)])
        return [word for word in ("p1", "zebra", "key-0", "okapi", "quagga") if word in stored]

    assert len(traces()) == 5
    erasure.forget(office.database, author="u1")
    assert traces() == ["p1"]


@both_databases
def test_a_stored_database_gets_a_later_migration_and_is_then_refused_by_this_release(office, url, tmp_path):
    def with_one_more():
        config, own = Config(), files("textsift.console.storage") / "migrations/versions"
        config.set_main_option("path_separator", "os")
        config.set_main_option("version_locations", f"{own}{os.pathsep}{tmp_path}")
        return config

    with office.database.reading() as db:
        (tmp_path / "later.py").write_text(LATER.format(db.exec_driver_sql("SELECT * FROM alembic_version").scalar()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "Config", with_one_more)
        database.Database(url).close()
    with office.database.reading() as db:
        assert inspect(db).has_table("later")
    with pytest.raises(UsageError, match="of a later textsift"):
        database.Database(url)
