"""The review console. It speaks to workers through Kafka alone, and never imports torch. Begin at service.py.

One case goes this way:

1. `Intake` (streams/intake.py) polls verdicts and fetches their posts. One transaction stores the cases and offsets.
2. `claim` (cases/queue.py) takes the first free case, under a lock, so that no two moderators get the same.
3. `decide` (cases/deciding.py) stores the decision, and puts it and its feedback into an outbox in that transaction.
4. A `Sender` (streams/sender.py) writes the outbox to Kafka, and deletes what is acknowledged.
"""
