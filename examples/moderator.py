"""Reads verdicts, and prints those that need acting on."""

import argparse
import json
from itertools import islice

from kafka import KafkaConsumer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("bootstrap", metavar="HOST:PORT")
parser.add_argument("--topic", default="verdicts")
parser.add_argument("--count", type=int, help="stop after so many verdicts")
arguments = parser.parse_args()

consumer = KafkaConsumer(
    arguments.topic,
    bootstrap_servers=arguments.bootstrap,
    group_id=f"moderator.{arguments.topic}",
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    isolation_level="read_committed",  # without this, exactly_once gives you nothing
)
for record in islice(consumer, arguments.count):
    verdict = json.loads(record.value)
    if verdict["action"] != "allow":
        labels = [label for result in verdict["results"].values() for label in result["labels"]]
        # Make your own action safe to repeat: with at_least_once, a verdict can come twice.
        print(json.dumps({"action": verdict["action"], "id": verdict["id"], "labels": labels}), flush=True)
        consumer.commit()
consumer.commit()
consumer.close()
