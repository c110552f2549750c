"""The `feedback` commands."""

import typer

from textsift.cli.cluster.feedback import export, history, send, status

app = typer.Typer(help="Correct the models while they serve, and look after what they learn.", no_args_is_help=True)
app.command()(send.send)
app.command("list")(history.list_pieces)
for command in (history.undo, status.status, status.rollback, export.export):
    app.command()(command)
