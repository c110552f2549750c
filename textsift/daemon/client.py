"""The one file that imports kafka-python. It speaks in our records and errors, and steps round the client's traps."""

import hashlib
import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.record.default_records import DefaultRecordBatch

from textsift.config.settings import KafkaSettings
from textsift.daemon.options import client_options
from textsift.daemon.records import Outgoing, Partition, Record
from textsift.errors import Halt, TextsiftError, UsageError

log = logging.getLogger(__name__)

DEFAULT_SIZE_LIMIT = 1_048_576
_CLIENTS = {"consumer": KafkaConsumer, "producer": KafkaProducer, "admin": KafkaAdminClient}
_PATIENCE_MS = 2000  # for a call that the caller repeats anyway
_DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailedError,
    errors.SaslAuthenticationFailedError,
    errors.FencedInstanceIdError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.UnsupportedCodecError,
    errors.CorruptRecordError,
)


class Unavailable(TextsiftError):
    """Kafka did not do it this time. Trying again may work."""


class TooLarge(Unavailable):
    """A topic refused a record for its size."""


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        kind = Halt if isinstance(error, _DENIED) else Unavailable
        raise kind(f"cannot {doing}: {' '.join(str(error).split()) or type(error).__name__}") from error


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _LenientBytes(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _read_leniently(batch: Any, read: Callable[[Any], Any] = DefaultRecordBatch._read_msg) -> Any:
    """A header name that is not UTF-8 would raise in every poll, and so stop its partition for good."""
    try:
        return read(batch)
    except UnicodeDecodeError:
        batch._buffer = _LenientBytes(batch._buffer)
        return read(batch)


DefaultRecordBatch._read_msg = _read_leniently


class _LastComplaint(logging.Handler):
    """The client raises a bare timeout when it cannot connect. The cause is only in its log."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and not isinstance(argument, errors.KafkaTimeoutError):
                self.cause = " ".join(str(argument).split())


class Cluster:
    """Makes clients, and looks after topics. Nothing connects until it is used."""

    def __init__(self, settings: KafkaSettings) -> None:
        if not settings.bootstrap:
            raise UsageError("no broker is set: give --bootstrap HOST:PORT, or kafka.bootstrap in the configuration")
        self.settings = settings
        self.needing_keys: set[str] = set()  # topics that have refused a record with none, as compacted ones do
        self._options = client_options(
            settings, {role: set(client.DEFAULT_CONFIG) for role, client in _CLIENTS.items()}
        )

    def option(self, role: str, name: str) -> Any:
        return self._options[role].get(name, _CLIENTS[role].DEFAULT_CONFIG[name])

    def connect(self, role: str, **fixed: Any) -> Any:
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
            with _translated(doing):
                yield admin
        finally:
            admin.close()

    def topics(self) -> dict[str, int]:
        """Each topic's number of partitions."""
        with self._admin("list topics") as admin:
            return {topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics()}

    def ensure_topics(self, wanted: Mapping[str, Mapping[str, Any]]) -> None:
        """Creates the missing ones, each from its `num_partitions` and `configs`, or else the broker's defaults."""
        present = self.topics()
        if not (missing := {name: spec for name, spec in wanted.items() if name not in present}):
            return
        if not self.settings.create_topics:
            raise UsageError(f"the topics {', '.join(missing)} do not exist, and kafka.create_topics is false")
        for name, spec in missing.items():
            with self._admin(f"create the topic {name}") as admin, suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({name: spec}, wait_for_metadata=True)
                log.info("created the topic %s", name)

    def topic_setting(self, topics: Collection[str], name: str) -> dict[str, str | None]:
        """None where the broker will not say."""
        described: dict[str, Any] = {}
        with self._admin("read topic settings") as admin, suppress(errors.KafkaError):
            resources = [ConfigResource("TOPIC", topic, [name]) for topic in topics]
            described = admin.describe_configs(resources, config_filter="all").get("topic", {})
        return {topic: described.get(topic, {}).get(name, {}).get("value") for topic in topics}

    def size_limits(self, topics: Collection[str]) -> dict[str, int]:
        """The largest record that each topic takes. Kafka's default stands in where the broker will not say."""
        told = self.topic_setting(topics, "max.message.bytes")
        most = self.option("producer", "max_request_size")
        return {topic: min(int(limit or DEFAULT_SIZE_LIMIT), most) for topic, limit in told.items()}


class Reader:
    """Reads committed records from partitions that the caller names. For one thread."""

    def __init__(self, cluster: Cluster, **fixed: Any) -> None:
        self._consumer = cluster.connect(
            "consumer", enable_auto_commit=False, auto_offset_reset="none", isolation_level="read_committed", **fixed
        )
        self.missed = 0  # offsets that retention deleted before they were read, until the caller clears it

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def partitions(self, topic: str) -> list[Partition]:
        with _translated(f"describe {topic}"):
            return [Partition(topic, number) for number in sorted(self._consumer.partitions_for_topic(topic))]

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        """The first retained offset, and the end of what is committed."""
        asked = [TopicPartition(*partition) for partition in partitions]
        with _translated("read offsets"):
            firsts, ends = (
                ask(asked, 5 * _PATIENCE_MS) for ask in (self._consumer.beginning_offsets, self._consumer.end_offsets)
            )
        return {Partition(*partition): (firsts[partition], ends[partition]) for partition in asked}

    def poll(self, seconds: float, most: int = 2000) -> list[Record]:
        """May block for `seconds`."""
        with _translated("read from Kafka"):
            try:
                polled = self._consumer.poll(seconds * 1000, most)
            except errors.NoOffsetForPartitionError as error:
                self._consumer.seek_to_beginning(*error.args[0])
                return []
            except errors.OffsetOutOfRangeError as error:
                self._skip_deleted(error.args[0])
                return []
        return [
            Record(ours, r.offset, r.key, r.value, [(name, value or b"") for name, value in r.headers], r.timestamp)
            for partition, records in polled.items()
            for ours in [Partition(*partition)]
            for r in records
        ]

    def _skip_deleted(self, wanted: Mapping[Any, int]) -> None:
        for partition, first in self._consumer.beginning_offsets(list(wanted), _PATIENCE_MS).items():
            self.missed += max(first - wanted[partition], 0)
            log.warning("%s:%d has no offset %d any more; reading from %d", *partition, wanted[partition], first)
            self._consumer.seek(partition, first)

    def positions(self) -> dict[Partition, tuple[int, int | None]]:
        """For the partitions that have one, the next offset to be read and the last known end. Never blocks."""
        states = dict(self._consumer._subscription.assignment)
        return {Partition(*p): (position.offset, s.highwater) for p, s in states.items() if (position := s.position)}

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The group's offsets, where it has any. While a transaction is changing one, Kafka is `Unavailable`."""
        asked = [TopicPartition(*partition) for partition in partitions]
        with _translated("read the committed offsets"):
            found = self._consumer._coordinator.fetch_committed_offsets(asked, timeout_ms=_PATIENCE_MS)
        return {Partition(*partition): at.offset for partition, at in found.items()}

    def commit(self, offsets: Mapping[Partition, int], seconds: float) -> None:
        """Blocks for at most `seconds`."""
        with _translated("commit offsets"):
            self._consumer.commit(_as_commit(offsets), timeout_ms=seconds * 1000)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_PATIENCE_MS)


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where it may only take notes."""

    def __init__(self, assignor: Any) -> None:
        self._assignor = assignor
        self.changes: deque[tuple[str, list[Partition]]] = deque()

    def _note(self, change: str, partitions: Iterable[Any]) -> None:
        self.changes.append((change, sorted(Partition(*partition) for partition in partitions)))

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._note("assigned", assigned)

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._note("revoked", revoked)

    def on_partitions_lost(self, lost: Iterable[Any]) -> None:
        self._assignor.member_assignment = None  # or it goes on claiming them
        self._note("lost", lost)


class Member(Reader):
    """Reads the partitions that its consumer group gives it."""

    def __init__(self, cluster: Cluster, group: str, topics: Collection[str], **fixed: Any) -> None:
        assignor = CooperativeStickyAssignor()
        super().__init__(cluster, group_id=group, partition_assignment_strategy=[assignor], **fixed)
        self._listener = _Listener(assignor)
        self._consumer.subscribe(list(topics), listener=self._listener)
        self._coordinator = self._consumer._coordinator

    @property
    def rejoining(self) -> bool:
        if self._coordinator.rejoining:  # or the client forgets a join that new metadata began, and hangs in it
            self._coordinator.request_rejoin()
        return bool(self._coordinator.need_rejoin())

    def rejoin(self, seconds: float) -> None:
        """Works on joining the group. Between calls the answer may be missed and the join repeated, so wait long."""
        with _translated("join the consumer group"):
            self._coordinator.poll(seconds * 1000)

    def changes(self) -> Iterator[tuple[str, list[Partition]]]:
        """What was `assigned`, `revoked` or `lost` since the last call, in order."""
        while self._listener.changes:
            yield self._listener.changes.popleft()

    def assignment(self) -> set[Partition]:
        return {Partition(*partition) for partition in self._consumer.assignment()}

    def generation(self) -> Any:
        """What a transaction shows to prove that its partitions were this member's."""
        return self._consumer.group_metadata()

    def missing_topics(self, refresh: bool) -> list[str]:
        metadata = self._consumer._cluster
        missing = [topic for topic in self._consumer.subscription() if not metadata.partitions_for_topic(topic)]
        if missing and refresh:
            metadata.request_update()
        return sorted(missing)

    @property
    def connected(self) -> bool:
        return not self._coordinator.coordinator_unknown()

    def hold(self, paused: bool) -> None:
        """Pauses or resumes every partition. Polling must go on either way, to stay in the group."""
        if paused:
            self._consumer.pause(*self._consumer.assignment() - self._consumer.paused())
        else:
            self._consumer.resume(*self._consumer.paused())

    def rewind(self) -> None:
        """Goes back to the group's committed offsets."""
        assigned = self.assignment()
        committed = self.committed(assigned)
        for partition in assigned:
            if partition in committed:
                self._consumer.seek(TopicPartition(*partition), committed[partition])
            else:
                self._consumer.seek_to_beginning(TopicPartition(*partition))


def _as_commit(offsets: Mapping[Partition, int]) -> dict[Any, Any]:
    return {TopicPartition(*partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}


def _key_for(record: Outgoing) -> bytes:
    """The same for a repeat of the record and for no other, so that compaction loses nothing."""
    return hashlib.blake2b(repr((record.value, record.headers)).encode(), digest_size=8).hexdigest().encode()


class Writer:
    """Writes records and waits for their acknowledgement. For one thread. After a failure, make a new one."""

    def __init__(self, cluster: Cluster, transactional_id: str | None = None, limit: int = DEFAULT_SIZE_LIMIT) -> None:
        """With a transactional id it fences the previous writer of that id, and settles its open transaction.

        `limit` is the least of its topics' size limits, which apply to whole batches. The client fails to split them.
        """
        batch_size = min(cluster.option("producer", "batch_size"), limit // 2)
        self._producer = cluster.connect("producer", transactional_id=transactional_id, batch_size=batch_size)
        self._seconds = cluster.option("producer", "transaction_timeout_ms") / 1000
        self._transactional = transactional_id is not None
        self._needing_keys = cluster.needing_keys
        if transactional_id:
            with self._closing_on_failure("start transactions"):
                self._producer.init_transactions()

    @contextmanager
    def _closing_on_failure(self, doing: str) -> Iterator[None]:
        try:
            with _translated(doing):
                yield
        except TextsiftError:
            self.close()
            raise

    def write(
        self,
        records: Sequence[Outgoing],
        offsets: Mapping[Partition, int] | None = None,
        generation: Any = None,
        patience: float | None = None,
    ) -> None:
        """Returns once all are acknowledged: within `patience` seconds, or else however long a broker is away.

        A transactional writer commits them and a consumer's offsets as one, or gives up when the transaction expires.
        """
        with self._closing_on_failure("write to Kafka"):
            if not self._transactional:
                self._send(records, patience)
                return
            self._producer.begin_transaction()
            try:
                self._send(records, self._seconds)
                if offsets:
                    self._bounded(self._producer.send_offsets_to_transaction, _as_commit(offsets), generation)
            except (errors.KafkaError, TooLarge):
                with suppress(errors.KafkaError):  # readers wait for an open transaction, so end it now if we can
                    self._bounded(self._producer.abort_transaction, seconds=_PATIENCE_MS / 1000)
                raise
            self._bounded(self._producer.commit_transaction)

    def _send(self, records: Sequence[Outgoing], seconds: float | None) -> None:
        lanes = {topic: sorted(self._producer.partitions_for(topic)) for topic in {record.topic for record in records}}
        try:
            futures = [
                self._producer.send(
                    r.topic,
                    r.value,
                    _key_for(r) if r.key is None and r.topic in self._needing_keys else r.key,
                    list(r.headers),
                    None if r.key is not None else lanes[r.topic][r.lane % len(lanes[r.topic])],
                )
                for r in records
            ]
            self._producer.flush(seconds)
            # That `flush` returned says nothing of success.
            failed = [
                (record, future) for record, future in zip(records, futures, strict=True) if not future.succeeded()
            ]
            for record, future in failed:
                if record.key is None and isinstance(future.exception, errors.InvalidRecordError):
                    self._needing_keys.add(record.topic)
            for _, future in failed:
                future.get(seconds)
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
            raise TooLarge(f"a record is over its topic's size limit: {error}") from error

    def _bounded(self, call: Callable[..., None], *arguments: Any, seconds: float | None = None) -> None:
        """The client's transaction calls wait for ever."""
        outcome: list[Exception | None] = []

        def attempt() -> None:
            try:
                call(*arguments)
                outcome.append(None)
            except Exception as error:
                outcome.append(error)

        thread = threading.Thread(target=attempt, name="transaction", daemon=True)
        thread.start()
        thread.join(seconds or self._seconds)
        if error := outcome[0] if outcome else errors.KafkaTimeoutError(f"{call.__name__} got no answer"):
            raise error

    def close(self) -> None:
        """Drops whatever is not yet sent. The client's own `close` would try to send it first, and raise."""
        self._producer._unregister_cleanup()
        self._producer._closed = True
        self._producer._sender.force_close()
