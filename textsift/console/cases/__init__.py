"""What the console knows and does, as functions on a database connection. None of it touches Kafka or HTTP."""
