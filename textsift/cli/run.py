import signal
import sys
from typing import Annotated

from typer import Option

from textsift.cli.options import Bootstrap, Config, Device, EncoderFolder, Models, model_flags


def run(
    config: Config = None,
    bootstrap: Bootstrap = None,
    http_port: Annotated[int | None, Option(metavar="N", help="Of /metrics, /healthz and /readyz.")] = None,
    device: Device = None,
    model: Models = None,
    encoder: EncoderFolder = None,
) -> None:
    """Run the worker: posts in, verdicts out, until SIGTERM."""
    for stop in (signal.SIGTERM, signal.SIGINT):  # until the worker has work to finish
        signal.signal(stop, lambda *_: sys.exit(0))

    from textsift.config.loading import load_settings
    from textsift.daemon.health import Health
    from textsift.daemon.service import serve

    flags = {"kafka.bootstrap": bootstrap, "http.port": http_port, "worker.device": device, "worker.encoder": encoder}
    settings = load_settings(config, flags | model_flags(model))
    health = Health(settings.worker.stall_seconds)

    def started() -> None:
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: health.stopping.set())

    serve(settings, health, started)
