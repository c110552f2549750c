"""Measures speed from Kafka to Kafka, beside two baselines. See docs/speed.md."""
