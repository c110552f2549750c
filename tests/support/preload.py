"""What the server of forks loads once for a parallel run. Whatever is missing here only costs time."""

import os
import pkgutil
from importlib import import_module

import textsift
from textsift.models.text.words import segmenter
from textsift.train.lexicon import syllable_table

LIBRARIES = """
    alembic.autogenerate confluent_kafka.schema_registry.avro confluent_kafka.schema_registry.protobuf
    fastapi.testclient googleapiclient.discovery hypothesis.stateful openai openpyxl playwright.sync_api psycopg
    pyarrow.parquet pypinyin pytest schemathesis sklearn.metrics torch._dynamo
    transformers.models.auto.modeling_auto transformers.models.bert.modeling_bert
"""

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or a library that looks for a GPU would keep the forks from it
for name in ("harness.preload", *LIBRARIES.split()):
    import_module(name)
for module in pkgutil.walk_packages(textsift.__path__, "textsift."):
    if not module.name.endswith(("__main__", ".onnx")):  # importing ONNX Runtime starts a thread, which a fork lacks
        import_module(module.name)
segmenter()
syllable_table()
