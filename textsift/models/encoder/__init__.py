"""The pretrained encoder, and the runtimes that it runs on."""

import os

# ONNX Runtime reports to its makers unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
