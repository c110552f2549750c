import pytest

from textsift import UsageError
from textsift.config.loading import load_settings
from textsift.kafka import Cluster

CONFLUENT = """# Required connection configs for Kafka producer, consumer, and admin
bootstrap.servers=pkc.example:9092
security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='KEY' password='a+b/c==';
sasl.mechanism=PLAIN
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
"""
EVENT_HUBS = """bootstrap.servers = SASL_SSL://hub.example:9093
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
    username="$ConnectionString" \\
    password="Endpoint=sb://hub.example/;SharedAccessKeyName=n;SharedAccessKey=k=";
"""
OAUTH = """bootstrap.servers=pkc.example:9092
security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.oauthbearer.token.endpoint.url=https://login.example/token
sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
sasl.jaas.config=OAuthBearerLoginModule required clientId='id' clientSecret='007' extension_logicalCluster='lkc';
"""


def loaded(tmp_path, content, more="", encoding="utf-8"):
    (tmp_path / "client.properties").write_bytes(content.encode(encoding))
    (tmp_path / "c.toml").write_text(f'[kafka]\nproperties = "client.properties"\n{more}')
    return load_settings(tmp_path / "c.toml").kafka


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), (" \r\n", "utf-8-sig")])
def test_a_services_file_is_taken_as_it_is(tmp_path, caplog, ending, encoding):
    kafka = loaded(tmp_path, CONFLUENT.replace("\n", ending), encoding=encoding)
    names = ("security_protocol", "sasl_plain_username", "sasl_plain_password", "session_timeout_ms")
    assert [Cluster(kafka).option("consumer", name) for name in names] == ["SASL_SSL", "KEY", "a+b/c==", 45_000]
    assert kafka.bootstrap == "pkc.example:9092" and not caplog.records


def test_logins_over_several_lines_and_by_oauth(tmp_path):
    kafka = loaded(tmp_path, EVENT_HUBS)
    assert (kafka.bootstrap, kafka.options["sasl_plain_username"]) == ("hub.example:9093", "$ConnectionString")
    assert kafka.options["sasl_plain_password"].endswith("SharedAccessKeyName=n;SharedAccessKey=k=")
    options = loaded(tmp_path, OAUTH).options
    assert (options["sasl_oauth_client_secret"], options["sasl_oauth_extensions"]) == ("007", "logicalCluster=lkc")


def test_our_own_settings_win_and_unused_keys_are_named(tmp_path, caplog):
    kafka = loaded(tmp_path, CONFLUENT + "group.id=theirs\nS3cret\n", "options = {session_timeout_ms = 9000}")
    assert (kafka.options["session_timeout_ms"], kafka.group) == (9000, "textsift")
    assert "not used: group.id, a line that is no property" in caplog.text


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("", "utf-8", "has no Kafka"),
        (OAUTH, "utf-16", "UTF-8"),
    ],
)
def test_a_file_that_cannot_serve_says_why(tmp_path, content, encoding, message):
    with pytest.raises(UsageError, match=message):
        loaded(tmp_path, content, encoding=encoding)


def test_a_value_means_what_it_does_to_kafkas_own_clients(tmp_path, caplog):
    login = r"""sasl.jaas.config=ScramLoginModule required username="u" password="a\\"b\\\\c";"""
    lines = ["metadata.broker.list=b.example:9096", "security.protocol=sasl_ssl", "compression.type=none", login]
    kafka = loaded(tmp_path, "\n".join([*lines, "sasl.mechanism=SCRAM-SHA-512", "ssl.truststore.location="]))
    names = ("security_protocol", "sasl_plain_password", "compression_type", "ssl_cafile")
    assert [Cluster(kafka).option("producer", name) for name in names] == ["SASL_SSL", 'a"b\\c', None, None]
    assert kafka.bootstrap == "b.example:9096" and not caplog.records
