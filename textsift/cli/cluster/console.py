import getpass
import logging
import sys
import threading
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from textsift.cli.options import Bootstrap, Config, DatabaseUrl
from textsift.daemon.process.signals import catch_signals, on_stop
from textsift.errors import UsageError
from textsift.terminal import format_logs

if TYPE_CHECKING:
    from textsift.console.storage.database import Database

log = logging.getLogger(__name__)

app = typer.Typer(help="The web console in which moderators decide cases.", no_args_is_help=True)

Name = Annotated[str, Argument(metavar="NAME")]


class Role(StrEnum):
    moderator = "moderator"
    admin = "admin"


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


@app.command()
def serve(
    config: Config = None,
    bootstrap: Bootstrap = None,
    database: DatabaseUrl = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="[default: 127.0.0.1]")] = None,
    port: Annotated[int | None, Option(metavar="N", help="[default: 8090]")] = None,
) -> None:
    """Run the console until SIGTERM: verdicts and appeals in, decisions and feedback out."""
    catch_signals()  # before the slow imports

    from textsift.config.loading import load_settings
    from textsift.console import accounts
    from textsift.console.service import console
    from textsift.console.storage.database import Database
    from textsift.kafka import Cluster

    flags = {"kafka.bootstrap": bootstrap, "console.database": database, "console.host": host, "console.port": port}
    settings = load_settings(config, flags)
    format_logs(settings.log.format)
    Cluster(settings.kafka)  # so that wrong usage leaves no database behind
    opened, stopping = Database(settings.console.database), threading.Event()
    with opened.reading() as db:
        if not accounts.everyone(db):
            log.warning("nobody can sign in yet; run `textsift console add-user NAME --role admin`")
    with console(settings, opened) as address:
        on_stop(stopping.set)
        log.info("the console is at %s, with the database %s", address, opened)
        while not stopping.wait(0.2):  # a signal that reaches another thread does not wake this one
            pass
    opened.close()


@app.command("add-user")
def add_user(
    name: Name,
    role: Annotated[Role, Option(help="An admin also manages people, and exports.")] = Role.moderator,
    token: Annotated[bool, Option("--token", help="Print an API token, and set no password.")] = False,
    config: Config = None,
    database: DatabaseUrl = None,
) -> None:
    """Add a moderator or an admin. It asks for a password, or reads one from standard input."""
    from textsift.console import accounts

    opened = _opened(config, database)
    password = None if token else accounts.hashed(_password(name))
    with opened.writing() as db:
        user = accounts.add(db, name, role.value, password)
        secret = accounts.issue(db, user, "token", opened.clock()) if token else None
    log.info("added the %s %s to %s", role.value, name, opened)
    if secret:
        print(secret)


@app.command("set-password")
def set_password(name: Name, config: Config = None, database: DatabaseUrl = None) -> None:
    """Give a user a new password, and end their sessions."""
    from textsift.console import accounts

    opened = _opened(config, database)
    password = accounts.hashed(_password(name))
    with opened.writing() as db:
        accounts.set_password(db, accounts.named(db, name), password)
    log.info("%s has a new password", name)


@app.command()
def export(
    model: Annotated[str | None, Option(metavar="NAME", help="Give this model's labels alone, to train it.")] = None,
    format: Format = Format.jsonl,
    config: Config = None,
    database: DatabaseUrl = None,
) -> None:
    """Print the decisions as labelled rows, for `train` and `policy`."""
    from textsift.console.export import exported

    sys.stdout.buffer.writelines(exported(_opened(config, database, create=False), format.value, model))


def _opened(config: Path | None, url: str | None, create: bool = True) -> "Database":
    from textsift.config.loading import load_settings
    from textsift.console.storage.database import Database, is_missing

    url = load_settings(config, {"console.database": url}).console.database
    if not create and is_missing(url):
        raise UsageError(f"there is no database {url}; give the console's --database or --config")
    return Database(url)


def _password(name: str) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    if (password := getpass.getpass(f"Password for {name}: ")) != getpass.getpass("Again: "):
        raise UsageError("the two passwords differ")
    return password
