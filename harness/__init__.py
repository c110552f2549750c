"""Brokers, workers and toy models on loopback, for the benchmarks, the fault checker and the tests."""
