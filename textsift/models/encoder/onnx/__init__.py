"""The same network on ONNX Runtime, which is faster on a CPU, and faster again with 8-bit weights."""
