"""The review console. It speaks to workers through Kafka alone, and never imports torch. Begin at service.py."""
