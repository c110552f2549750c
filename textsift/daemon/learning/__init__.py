"""Online learning: one elected learner writes snapshots to the state topic, and every worker reads them.

One piece of feedback goes this way:

1. Every worker runs a `Candidate` (election.py) in a second consumer group. The one that gets partition 0 becomes the
   `Learner` (learner.py), and fences the last by taking its transactional id.
2. The `Clerk` (clerk.py) enters each record in the `Archive` of all feedback (state/archive.py). A rollback, undo or
   `forget` comes the same way, and withdraws entries.
3. A `Session` (session.py) keeps each model in step with the entries that stand. It starts from the *base*, the model
   as it was trained, and yields a *snapshot* of what it learned.
4. The `StateWriter` (writer.py) puts all that changed into one transaction, so that feedback counts once.
5. On every worker, `follow_state` (follower.py) has the `ModelRegistry` build a new `Engine` for the next window.
"""
