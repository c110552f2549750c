"""TLS with SASL, against a broker of its own."""

import base64
import json
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from harness.brokers import ApacheKafka, free_port
from harness.workers import Site
from tests.conftest import HAS_JAVA, need
from tests.test_properties import loaded
from textsift.config.settings import KafkaSettings
from textsift.kafka import Cluster, Unavailable

MODELS = {"labels": Path(__file__).parents[1] / "fixtures/bundles-1/paper-labels"}
PASSWORD = "0071-secret"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The broker, whose plain listener the test uses, and the options that lead a worker to its other one."""
    need(HAS_JAVA and shutil.which("openssl"), "Apache Kafka and openssl")
    folder = tmp_path_factory.mktemp("secured")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", "key.pem", "-out", "ca.pem"], cwd=folder, check=True)
    (folder / "store.pem").write_text((folder / "key.pem").read_text() + (folder / "ca.pem").read_text())
    plain, secure, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    module = "listener.name.sasl_ssl.{}.sasl.jaas.config=org.apache.kafka.common.security.{}LoginModule required {};"
    settings = [
        f"listeners=PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://{controller}",
        f"controller.quorum.voters=1@{controller}",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'store.pem'}",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        # With no validator named, Kafka takes unsigned tokens.
        module.format("oauthbearer", "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="broker"'),
        module.format("plain", "plain.Plain", f'user_worker="{PASSWORD}"'),
        module.format("scram-sha-512", "scram.Scram", ""),
    ]
    kafka = ApacheKafka(folder, settings, int(plain.split(":")[1])).start()
    try:
        user = UserScramCredentialUpsertion(
            "worker", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        admin = kafka.admin()
        admin.alter_user_scram_credentials([user])["worker"].result(30)
        options = {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(folder / "ca.pem"),
            "sasl_plain_username": "worker",
        }
        yield kafka, secure, options
    finally:
        kafka.stop(crash=True)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_password_from_a_file_works_and_a_wrong_one_is_named(secured, tmp_path, mechanism, caplog, monkeypatch):
    caplog.set_level("INFO")
    kafka, address, options = secured
    site, options = Site(kafka, MODELS, tmp_path), options | {"sasl_mechanism": mechanism}
    (tmp_path / "password").write_text(PASSWORD + "\n")
    kafka.create(site.posts)
    kafka.send(site.posts, [{"id": "p", "text": "goal"}])
    try:
        with monkeypatch.context() as wrong:
            wrong.setenv("TEXTSIFT_KAFKA__OPTIONS__SASL_PLAIN_PASSWORD", "not-that-one")
            refused = site.process(kafka={"bootstrap": address}, options=options | {"bootstrap_timeout_ms": 4000})
        site.thread(
            kafka={"bootstrap": address, "secret_files": {"sasl_plain_password": tmp_path / "password"}},
            options=options,
        )
        assert [verdict["id"] for verdict in kafka.verdicts(site.verdicts, 1)] == ["p"]
        assert refused.process.wait(60) == 1
    finally:
        site.close()
    (line,) = refused.last_words().splitlines()
    assert "refused the SASL user name or password" in line
    assert "not-that-one" not in line and PASSWORD not in caplog.text and "reading" in caplog.text


@pytest.mark.parametrize(
    "timeouts", ["session.timeout.ms=45000", "request.timeout.ms=60000"], ids=["Confluent", "Azure"]
)
def test_a_services_file_with_a_java_trust_store_logs_in(secured, tmp_path, timeouts):
    kafka, address, options = secured
    store = "keytool -import -noprompt -keystore trust.jks -storetype JKS -storepass changeit -file"
    subprocess.run([*store.split(), options["ssl_cafile"]], cwd=tmp_path, check=True, capture_output=True)
    login = f"sasl.jaas.config=PlainLoginModule required username='worker' password='{PASSWORD}';"
    lines = [f"bootstrap.servers={address}", "security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", login, timeouts]
    cluster = Cluster(loaded(tmp_path, "\n".join([*lines, "ssl.truststore.location=trust.jks"])))
    kafka.create(topic := f"topic-{tmp_path.name[-1]}")
    assert topic in cluster.topics()
    cluster.connect("consumer", group_id="readers").close()


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        def encoded(part):
            return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")

        self.server.forms.append(self.rfile.read(int(self.headers["Content-Length"])))
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"worker:{PASSWORD}".encode()).decode()
        claims = {"sub": "worker", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
        self.send_response(200 if known else 401)
        self.end_headers()
        token = f"{encoded({'alg': 'none'})}.{encoded(claims)}."
        self.wfile.write(json.dumps({"access_token": token, "expires_in": 3600} if known else {}).encode())


def test_oauth_client_credentials_give_one_token_to_all_clients(secured, tmp_path):
    kafka, address, options = secured
    site, server = Site(kafka, MODELS, tmp_path), HTTPServer(("127.0.0.1", 0), TokenEndpoint)
    server.forms = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    options = options | {
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_oauth_token_url": f"http://127.0.0.1:{server.server_port}/token",
        "sasl_oauth_client_id": "worker",
        "sasl_oauth_client_secret": PASSWORD,
        "sasl_oauth_scope": "kafka",
        "sasl_oauth_extensions": "logicalCluster=one,identityPoolId=two",
    }
    kafka.create(site.posts)
    kafka.send(site.posts, [{"id": "p", "text": "goal"}])
    try:
        site.thread(kafka={"bootstrap": address}, options=options)
        assert [verdict["id"] for verdict in kafka.verdicts(site.verdicts, 1)] == ["p"]
        assert server.forms == [b"grant_type=client_credentials&scope=kafka"]
        wrong = KafkaSettings(bootstrap=address, options=options | {"sasl_oauth_client_secret": "not-that-one"})
        with pytest.raises(Unavailable, match="answered 401; check the OAuth client id"):
            Cluster(wrong).topics()
    finally:
        site.close()
        server.shutdown()


def test_a_revocation_file_is_consulted(secured):
    _, address, options = secured
    login = {"sasl_mechanism": "PLAIN", "sasl_plain_password": PASSWORD, "bootstrap_timeout_ms": 2000}
    with_no_list = options | login | {"ssl_crlfile": options["ssl_cafile"]}
    with pytest.raises(Unavailable, match="unable to get certificate CRL"):
        Cluster(KafkaSettings(bootstrap=address, options=with_no_list)).topics()
