"""Online learning: one elected learner writes snapshots to the state topic, and every worker reads them."""
