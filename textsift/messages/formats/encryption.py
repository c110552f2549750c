"""Which fields a schema's data contract encrypts. The worker has no keys, so it must not take them for text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from confluent_kafka.schema_registry.wildcard_matcher import wildcard_match

TAGS = "confluent:tags"  # a field's property in Avro and in JSON Schema


@dataclass(frozen=True)
class Encryption:
    """A rule names tags. A field has them in the schema itself, or by its full name in the schema's metadata.

    >>> rules = {"domainRules": [{"type": "ENCRYPT", "tags": ["PII"]}]}
    >>> found = Encryption.of({"ruleSet": rules, "metadata": {"tags": {"**.email": ["PII"]}}})
    >>> found.covers("shop.Post.email", []), found.covers("shop.Post.text", []), found.covers("Post.text", ["PII"])
    (True, False, True)
    """

    whole: bool = False  # the payload, and not single fields
    rules: Sequence[set[str]] = ()  # each one's tags; with none it covers every field
    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by a pattern for the full name

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> Self:
        """From the registry's answer for a schema."""
        rule_set = answer.get("ruleSet") or {}
        every = [rule for phase in ("domainRules", "encodingRules") for rule in rule_set.get(phase) or []]
        rules = [rule for rule in every if not rule.get("disabled")]
        return cls(
            any(rule.get("type") == "ENCRYPT_PAYLOAD" for rule in rules),
            [set(rule.get("tags") or []) for rule in rules if rule.get("type") == "ENCRYPT"],
            (answer.get("metadata") or {}).get("tags") or {},
        )

    def covers(self, full_name: str, own_tags: Iterable[str]) -> bool:
        named = (tags for pattern, tags in self.tags.items() if wildcard_match(full_name, pattern))
        tags = set(own_tags).union(*named)
        return any(not rule or rule & tags for rule in self.rules)
