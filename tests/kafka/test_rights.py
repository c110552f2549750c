"""Kafka's authorizer, on exactly the rights that docs/operating.md lists."""

import pytest
from confluent_kafka.admin import AclBinding

from harness.brokers import ApacheKafka, free_port, until
from harness.processes import textsift
from harness.workers import Site, write_config
from tests.conftest import HAS_JAVA, need
from tests.learning.test_learner import feedback, served
from tests.learning.test_session import ABOUT_PETS

LOGIN = {
    "security_protocol": "SASL_PLAINTEXT",
    "sasl_mechanism": "PLAIN",
    "sasl_plain_username": "worker",
    "sasl_plain_password": "secret",
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The broker, on whose plain listener the test may do anything, and the address at which a worker logs in."""
    need(HAS_JAVA, "Apache Kafka")
    plain, login, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    settings = [
        f"listeners=PLAINTEXT://{plain},SASL_PLAINTEXT://{login},CONTROLLER://{controller}",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
        f"controller.quorum.voters=1@{controller}",
        "sasl.enabled.mechanisms=PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config="
        'org.apache.kafka.common.security.plain.PlainLoginModule required user_worker="secret";',
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS",
    ]
    kafka = ApacheKafka(tmp_path_factory.mktemp("guarded"), settings, int(plain.split(":")[1])).start()
    yield kafka, login
    kafka.stop(crash=True)


def allow(kafka, rights):
    admin = kafka.admin()
    bindings = [
        AclBinding(
            kind, name.rstrip("*"), "PREFIXED" if "*" in name else "LITERAL", "User:worker", "*", operation, "ALLOW"
        )
        for kind, name, operations in rights
        for operation in operations.split()
    ]
    for future in admin.create_acls(bindings).values():
        future.result(30)


def test_the_documented_rights_are_enough(guarded, bundles, tmp_path):
    kafka, address = guarded
    site = Site(kafka, bundles, tmp_path)
    kafka.create(site.posts, 1)
    allow(
        kafka,
        [
            ("GROUP", site.group, "READ"),
            ("TOPIC", site.posts, "READ"),
            *(("TOPIC", topic, "WRITE DESCRIBE_CONFIGS CREATE") for topic in (site.verdicts, site.dead_letters)),
            ("TRANSACTIONAL_ID", f"{site.group}.*", "WRITE"),
            ("GROUP", f"{site.group}.learner", "READ"),
            ("TOPIC", site.feedback, "READ CREATE"),
            ("TOPIC", site.state, "READ WRITE DESCRIBE_CONFIGS CREATE"),
        ],
    )
    try:
        worker = site.thread(kafka={"bootstrap": address, "delivery": "exactly_once"}, options=LOGIN).ready()
        kafka.send(site.feedback, [b"bad", *feedback(ABOUT_PETS[:10])])
        served(site, ".0+10")
        until(lambda: kafka.read(site.dead_letters))
        assert worker.alive()
    finally:
        site.close()


def test_check_tells_a_forbidden_topic_from_a_missing_one(guarded, bundles, tmp_path):
    kafka, address = guarded
    site = Site(kafka, {"spam": bundles["spam"]}, tmp_path)
    for topic in (site.posts, site.verdicts):
        kafka.create(topic, 1)
    allow(kafka, [("TOPIC", site.verdicts, "READ"), ("TOPIC", site.dead_letters, "WRITE CREATE")])
    config = write_config(tmp_path / "c.toml", site.values(kafka={"bootstrap": address}, options=LOGIN))
    said = textsift("check", "--config", config).stdout
    assert f"{site.posts}: the broker's ACLs do not let this user read it" in said
    assert f"{site.verdicts}: the broker's ACLs do not let this user write it" in said
    assert f"{site.dead_letters}: does not exist yet" in said


def test_a_replay_needs_no_right_to_write_the_state_topic(guarded, tmp_path):
    kafka, address = guarded
    site = Site(kafka, {}, tmp_path)
    topics = {site.posts: "WRITE", site.dead_letters: "READ", site.state: "READ"}
    for topic in topics:
        kafka.create(topic, 1)
    allow(kafka, [("GROUP", f"{site.group}.replay.*", "READ"), *(("TOPIC", *pair) for pair in topics.items())])
    kafka.send(site.dead_letters, [{"value": b"again", "headers": {"textsift.source": f"{site.posts}:0:0"}}])
    values = site.values(kafka={"bootstrap": address}, options=LOGIN)
    config = write_config(tmp_path / "c.toml", {"kafka": values["kafka"]})
    done = textsift("dead-letters", "replay", "--config", config)
    assert (done.returncode, done.stdout) == (0, f"sent 1 to {site.posts}\n")
    assert "may not read and write the state topic" in done.stderr
