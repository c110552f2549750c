"""Three Apache Kafka brokers with replication 3, which workers reach through relays whose connections can be cut."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from confluent_kafka import ElectionType, KafkaException

from harness.brokers import ApacheKafka, Broker, free_port, until


class Relay:
    """Passes connections from one port of this machine to another."""

    def __init__(self, target: int, port: int | None = None) -> None:
        self._server, self._target = socket.create_server(("127.0.0.1", port or free_port())), target
        self._open: set[socket.socket] = set()
        self.address = "{}:{}".format(*self._server.getsockname())
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                for pair in ((near, far), (far, near)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._open.add(pair[0])
                    threading.Thread(target=self._pass, args=pair, daemon=True).start()

    def _pass(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        self._open.discard(source)
        source.close()

    def cut(self) -> None:
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.cut()


class ThreeBrokers(Broker):
    real = True

    def __init__(self, folder: Path) -> None:
        direct, relayed, controllers = ([free_port() for _ in range(3)] for _ in range(3))
        super().__init__(",".join(f"127.0.0.1:{port}" for port in direct))
        self.relays = [Relay(port) for port in relayed]
        self.relayed = ",".join(relay.address for relay in self.relays)
        shared = [
            "controller.quorum.voters=" + ",".join(f"{n}@127.0.0.1:{port}" for n, port in enumerate(controllers)),
            "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,RELAYED:PLAINTEXT",
            "default.replication.factor=3",
            "offsets.topic.replication.factor=3",
            "transaction.state.log.replication.factor=3",
            "min.insync.replicas=2",
            "transaction.state.log.min.isr=2",
        ]
        self.nodes = []
        for n, relay in enumerate(self.relays):
            plain = f"PLAINTEXT://127.0.0.1:{direct[n]}"
            own = [
                f"node.id={n}",
                f"listeners={plain},RELAYED://127.0.0.1:{relayed[n]},CONTROLLER://127.0.0.1:{controllers[n]}",
                f"advertised.listeners={plain},RELAYED://{relay.address}",
            ]
            self.nodes.append(ApacheKafka(folder / str(n), shared + own, direct[n], ["--cluster-id", "A" * 21 + "g"]))

    def __enter__(self) -> Self:
        with ThreadPoolExecutor(3) as pool:  # none is ready until a majority is up
            list(pool.map(ApacheKafka.start, self.nodes))
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.stop(crash=True)
        for relay in self.relays:
            relay.close()

    def wait_until_in_sync(self) -> None:
        def in_sync() -> bool:
            with suppress(KafkaException):
                topics = self.admin().list_topics(timeout=10).topics.values()
                return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())
            return False

        until(in_sync, 120, "all replicas to be in sync")

    def elect_preferred_leaders(self) -> None:
        admin = self.admin()
        admin.elect_leaders(ElectionType.PREFERRED).result(60)
