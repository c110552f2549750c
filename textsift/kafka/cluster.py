"""Connections and topics."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource

from textsift.config.settings import KafkaSettings
from textsift.errors import Halt, TextsiftError, UsageError
from textsift.kafka.errors import Unavailable, translated
from textsift.kafka.login.msk import AWS, AwsLogin
from textsift.kafka.login.oauth import ClientCredentials
from textsift.kafka.login.stores import STORE_PASSWORDS
from textsift.kafka.options import OAUTH, OAUTH_URLENCODE, client_options
from textsift.messages.records import Partition

log = logging.getLogger(__name__)

DEFAULT_SIZE_LIMIT = 1_048_576
_CLIENTS = {"consumer": KafkaConsumer, "producer": KafkaProducer, "admin": KafkaAdminClient}
PATIENCE_MS = 2000  # for a call that the caller repeats anyway


@dataclass(frozen=True)
class TopicPlan:
    """How to create a topic that is missing."""

    partitions: int = -1  # the broker's default
    needed: Mapping[str, str] = field(default_factory=dict)
    preferred: Mapping[str, str] = field(default_factory=dict)  # dropped if the cluster refuses them


class _LastComplaint(logging.Handler):
    """The client raises a bare timeout when it cannot connect. The cause is only in its log."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            # The last try is cut short by the deadline, which must not hide what an earlier one was told.
            late = isinstance(argument, errors.RequestTimedOutError) and self.cause
            if isinstance(argument, Exception) and not isinstance(argument, errors.KafkaTimeoutError) and not late:
                self.cause = " ".join(str(argument).split())


class Cluster:
    """Makes clients, and looks after topics. Nothing connects until it is used."""

    def __init__(self, settings: KafkaSettings) -> None:
        if not settings.bootstrap:
            raise UsageError("no broker is set: give --bootstrap HOST:PORT, or kafka.bootstrap in the configuration")
        self.settings = settings
        self.needing_keys: set[str] = set()  # topics that have refused a record with none, as compacted ones do
        self._plans: dict[str, TopicPlan] = {}
        known = {role: set(client.DEFAULT_CONFIG) for role, client in _CLIENTS.items()}
        ours = {"oauth": [*OAUTH, OAUTH_URLENCODE], "aws": AWS, "stores": STORE_PASSWORDS}
        self._options = client_options(settings, known | ours)
        if self.option("admin", "sasl_mechanism") == "AWS_MSK_IAM":
            login = AwsLogin(self._options["aws"], settings.bootstrap)
            for role in _CLIENTS:
                self._options[role]["sasl_oauth_token_provider"] = login
        self._tokens = None
        if self.option("admin", "sasl_mechanism") == "OAUTHBEARER" and "sasl_oauth_token_url" in self._options["oauth"]:
            self._tokens = ClientCredentials(self._options["oauth"])

    def option(self, role: str, name: str) -> Any:
        return self._options[role].get(name, _CLIENTS[role].DEFAULT_CONFIG[name])

    def connect(self, role: str, **fixed: Any) -> Any:
        if self._tokens:
            fixed["sasl_oauth_token_provider"] = self._tokens
            with translated("get an OAuth token"):  # here, or the failure would look like an unreachable broker
                self._tokens.token()
        complaint = _LastComplaint(logging.WARNING)
        logger = logging.getLogger("kafka.net.manager")
        logger.addHandler(complaint)
        try:
            client = _CLIENTS[role](**self._options[role] | fixed)
            if role != "admin":  # the client takes this option, but never hands it on to the part that asks for topics
                (client._cluster if role == "consumer" else client._metadata).config["allow_auto_create_topics"] = False
            return client
        except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
            raise UsageError(f"wrong setting: kafka.options: {error}") from error
        except (errors.KafkaError, OSError) as error:
            cause = complaint.cause or "no answer; check the address, and that security_protocol is the listener's"
            problem = (
                "refused the SASL user name or password" if "SaslAuthenticationFailed" in cause else "is unreachable"
            )
            # The client drops the broker's refusal when it arrives together with the hang-up.
            if "socket disconnected" in cause and self.option(role, "security_protocol").startswith("SASL"):
                problem = "hung up, so it most likely refused the SASL user name or password"
            raise Unavailable(f"the Kafka broker at {self.settings.bootstrap} {problem}: {cause}") from error
        finally:
            logger.removeHandler(complaint)

    @contextmanager
    def _admin(self, doing: str) -> Iterator[Any]:
        admin = self.connect("admin")
        try:
            with translated(doing):
                yield admin
        finally:
            admin.close()

    def topics(self) -> dict[str, int]:
        """Each topic's number of partitions."""
        with self._admin("list topics") as admin:
            return {topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics()}

    def rights(self, topics: Collection[str]) -> dict[str, Collection[str]]:
        """What this user may do with each topic, such as `READ`, where the broker says. A hidden topic has none."""
        with self._admin("describe topics") as admin:
            described = admin.describe_topics(list(topics))
        hidden = [t["name"] for t in described if t["error_code"] == errors.TopicAuthorizationFailedError.errno]
        told = {t["name"]: t["authorized_operations"] for t in described if t.get("authorized_operations")}
        return told | dict.fromkeys(hidden, ())

    def ensure_topics(self, wanted: Mapping[str, TopicPlan]) -> None:
        """Creates the missing ones, and remembers the plans for `restore_topics`."""
        self._plans |= wanted
        present = self.topics()
        if not (missing := [name for name in wanted if name not in present]):
            return
        if hidden := [name for name, rights in self.rights(missing).items() if not rights]:
            raise Halt(f"the broker's ACLs give this user no access to the topics {', '.join(hidden)}")
        if not self.settings.create_topics:
            raise UsageError(f"the topics {', '.join(missing)} do not exist, and kafka.create_topics is false")
        for name in missing:
            self._create(name, wanted[name])

    def restore_topics(self, topics: Collection[str]) -> None:
        """Makes those that were deleted again, where that is allowed. Otherwise the next write names them."""
        if self.settings.create_topics:
            with suppress(TextsiftError):
                self.ensure_topics({name: plan for name, plan in self._plans.items() if name in topics})

    def _create(self, name: str, plan: TopicPlan) -> None:
        spec = {"num_partitions": plan.partitions, "configs": {**plan.needed, **plan.preferred}}
        with self._admin(f"create the topic {name}") as admin, suppress(errors.TopicAlreadyExistsError):
            try:
                admin.create_topics({name: spec}, wait_for_metadata=True)
                log.info("created the topic %s", name)
            except (errors.PolicyViolationError, errors.InvalidConfigurationError) as error:
                asked = ", ".join(f"{key}={value}" for key, value in (plan.preferred or plan.needed).items())
                refusal = f"the cluster refused to create the topic {name} with {asked or 'its own defaults'}"
                if not plan.preferred:
                    raise Halt(f"{refusal}; create it with the cluster's own tools") from error
                log.warning("%s; asking again without", refusal)
                self._create(name, replace(plan, preferred={}))

    def topic_setting(self, topics: Collection[str], name: str) -> dict[str, str | None]:
        """None where the broker will not say."""
        described: dict[str, Any] = {}
        with self._admin("read topic settings") as admin, suppress(errors.KafkaError):
            resources = [ConfigResource("TOPIC", topic, [name]) for topic in topics]
            described = admin.describe_configs(resources, config_filter="all").get("topic", {})
        return {topic: described.get(topic, {}).get(name, {}).get("value") for topic in topics}

    def configure(self, topic: str, settings: Mapping[str, str]) -> None:
        """Changes those settings, and leaves the others."""
        with self._admin(f"configure {topic}") as admin:
            answer = admin.alter_configs([ConfigResource("TOPIC", topic, dict(settings))], raise_on_unknown=False)
        if (result := answer["topic"][topic]) != "OK":
            raise Halt(f"cannot configure {topic}: {' '.join(result.split())}")

    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        """No reader gets those records again. They stay in the broker's files until their whole segment goes."""
        with self._admin("delete records") as admin:
            admin.delete_records({TopicPartition(*partition): offset for partition, offset in offsets.items()})

    def size_limits(self, topics: Collection[str]) -> dict[str, int]:
        """The largest record that each topic takes. Kafka's default stands in where the broker will not say."""
        told = self.topic_setting(topics, "max.message.bytes")
        most = self.option("producer", "max_request_size")
        return {topic: min(int(limit or DEFAULT_SIZE_LIMIT), most) for topic, limit in told.items()}
