import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textsift.cli.options import Bootstrap, Config, Device, EncoderFolder, Models, model_flags
from textsift.cli.terminal import conclude

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


def run(
    config: Config = None,
    bootstrap: Bootstrap = None,
    http_port: Annotated[int | None, Option(metavar="N", help="Of /metrics, /healthz and /readyz.")] = None,
    workers: Annotated[str | None, Option(metavar="N|auto", help="Processes on this host.  [default: 1]")] = None,
    device: Device = None,
    model: Models = None,
    encoder: EncoderFolder = None,
) -> None:
    """Run the worker: posts in, verdicts out, until SIGTERM."""
    _on_stop(lambda: sys.exit(0))  # until there is work to finish

    from textsift.config.loading import load_settings
    from textsift.daemon.supervisor import Supervisor, cores

    flags = model_flags(model) | {
        "kafka.bootstrap": bootstrap,
        "http.port": http_port,
        "worker.processes": workers,
        "worker.device": device,
        "worker.encoder": encoder,
    }
    settings = load_settings(config, flags)
    count = cores() if settings.worker.processes == "auto" else settings.worker.processes
    if count == 1:
        _work(config, flags, None)
        return
    supervisor = Supervisor(settings, count, partial(_child, config, flags, settings.kafka.instance_id))
    _on_stop(supervisor.stopping.set)
    supervisor.run()


def _on_stop(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())


def _child(
    config: Path | None, flags: dict[str, Any], instance: str | None, number: int, connection: "Connection"
) -> None:
    _on_stop(lambda: sys.exit(0))
    conclude(lambda: _work(config, flags | {"kafka.instance_id": instance and f"{instance}-{number}"}, connection))


def _work(config: Path | None, flags: dict[str, Any], supervisor: "Connection | None") -> None:
    from textsift.config.loading import load_settings
    from textsift.daemon.health import Health
    from textsift.daemon.service import serve
    from textsift.daemon.supervisor import report

    settings = load_settings(config, flags)
    health = Health(settings.worker.stall_seconds)
    if supervisor:
        report(supervisor, lambda: (health.why_unhealthy(), health.why_unready()))
    serve(settings, health, started=lambda: _on_stop(health.stopping.set), http=supervisor is None)
