"""What `[kafka.options]` may hold, and the defaults that suit this worker better than the client's."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from textsift.config.settings import KafkaSettings
from textsift.errors import UsageError
from textsift.kafka.login.msk import AWS
from textsift.kafka.login.stores import tls_context

log = logging.getLogger(__name__)

# Delivery depends on these. Some have a setting of their own.
_RESERVED = dict.fromkeys(
    "acks allow_auto_create_topics auto_commit_interval_ms auto_offset_reset delivery_timeout_ms enable_auto_commit "
    "enable_idempotence isolation_level kafka_client key_deserializer key_serializer partition_assignment_strategy "
    "partitioner retries value_deserializer value_serializer".split(),
    "delivery depends on it",
) | {
    "bootstrap_servers": "set kafka.bootstrap",
    "group_id": "set kafka.group",
    "group_instance_id": "set kafka.instance_id",
    "transactional_id": "set kafka.delivery",
}
_DEFAULTS = {
    "client_id": "textsift",
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 8000,
    "reconnect_backoff_max_ms": 1000,
    "metadata_max_age_ms": 30_000,
    "session_timeout_ms": 15_000,
    "heartbeat_interval_ms": 1000,
    "fetch_max_bytes": 4_000_000,
    "max_partition_fetch_bytes": 262_144,
    "batch_size": 65_536,
    "linger_ms": 20,  # a window is flushed as soon as it is sent, so this only keeps its batches whole
    "delivery_timeout_ms": 2**31 - 1,
    "transaction_timeout_ms": 15_000,
    "max_block_ms": 15_000,
}
# Ours, not the client's: it wants an object that fetches the tokens.
OAUTH = [f"sasl_oauth_{name}" for name in ("token_url", "client_id", "client_secret", "scope", "extensions")]
OAUTH_URLENCODE = "sasl_oauth_urlencode"
_WORDS = {"true": True, "false": False}


def client_options(settings: KafkaSettings, known: Mapping[str, Collection[str]]) -> dict[str, dict[str, Any]]:
    """For each kind of client, given the keys that it knows, its options."""
    given = {name: _typed(name, value) for name, value in settings.options.items()}
    for name, path in settings.secret_files.items():
        try:
            given[name] = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "not UTF-8")
            raise UsageError(f"wrong setting: kafka.secret_files.{name}: cannot read {path}: {cause}") from error
    for name, value in given.items():
        if name in _RESERVED:
            raise UsageError(f"wrong setting: kafka.options.{name} cannot be set here: {_RESERVED[name]}")
        if not any(name in keys for keys in known.values()):
            raise UsageError(f"wrong setting: kafka.options.{name}: kafka-python has no such option")
        if name.startswith("ssl_") and name.endswith("file") and not Path(value).is_file():
            raise UsageError(f"wrong setting: kafka.options.{name}: there is no file {value}")
    _check_sasl(given)
    if "SSL" in given.get("security_protocol", "") and (context := tls_context(given)):
        given["ssl_context"] = context
    # Azure drops a connection that is idle for four minutes. The client wants this above a request's timeout.
    idle_limit = {"connections_max_idle_ms": max(180_000, given.get("request_timeout_ms", 0) + 1000)}
    options = _DEFAULTS | idle_limit | given | {"bootstrap_servers": (settings.bootstrap or "").replace(" ", "")}
    return {role: {name: value for name, value in options.items() if name in keys} for role, keys in known.items()}


def _typed(name: str, value: Any) -> Any:
    """A variable's value is a string, whatever it stands for; and a password of digits is a string too."""
    if name.endswith(("password", "username", "_id", "file")) or name in (*OAUTH, *AWS):
        return str(value)
    if name == "api_version":
        parts = value if isinstance(value, list | tuple) else str(value).split(".")
        if not all(str(part).isdecimal() for part in parts):
            raise UsageError("wrong setting: kafka.options.api_version: write it as [3, 9]")
        return tuple(map(int, parts))
    if isinstance(value, str):
        value = int(value) if value.isdecimal() else _WORDS.get(value.lower(), value)
    if name.endswith(("_ms", "_bytes", "_size", "_records")) and not isinstance(value, int):
        raise UsageError(f"wrong setting: kafka.options.{name} must be a whole number")
    return value


def _check_sasl(given: Mapping[str, Any]) -> None:
    protocol = given.get("security_protocol", "PLAINTEXT")
    if protocol not in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"):
        raise UsageError("wrong setting: kafka.options.security_protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
    for prefix, part in (("sasl_", "SASL"), ("ssl_", "SSL")):
        if part not in protocol and (idle := [name for name in given if name.startswith(prefix)]):
            log.warning("kafka.options: %s has no effect, as security_protocol is %s", ", ".join(idle), protocol)
    needed = ["sasl_mechanism"] if protocol.startswith("SASL") else []
    if needed and str(given.get("sasl_mechanism")).startswith(("PLAIN", "SCRAM")):
        needed += ["sasl_plain_username", "sasl_plain_password"]
    if needed and given.get("sasl_mechanism") == "OAUTHBEARER" and "sasl_oauth_token_provider" not in given:
        needed += OAUTH[:3]
    if given.get("sasl_mechanism") == "AWS_MSK_IAM" and protocol != "SASL_SSL":
        raise UsageError("wrong setting: kafka.options: AWS_MSK_IAM needs security_protocol SASL_SSL")
    if not given.get("sasl_oauth_token_url", "https://").startswith(("https://", "http://")):
        raise UsageError("wrong setting: kafka.options.sasl_oauth_token_url must begin with https:// or http://")
    if missing := [name for name in needed if not given.get(name)]:
        raise UsageError(f"wrong setting: kafka.options: {protocol} needs {' and '.join(missing)}")
