"""The threads that read verdicts and appeals from Kafka, and that write decisions and feedback to it."""
