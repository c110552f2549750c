"""What the server of forks imports once, so that its forks need not."""

from importlib import import_module

for _name in (
    "textsift.cli.main",
    "textsift.console.service",
    "textsift.daemon.process.launch",
    "textsift.daemon.service",
    "textsift.daemon.learning.election",
    "textsift.daemon.pipeline.worker",
    "textsift.train.training",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.configuration_bert",
):
    import_module(_name)
