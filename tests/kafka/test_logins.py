"""The files that rented services hand out, against stand-ins on loopback."""

import base64
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
from kafka.net.sasl import get_sasl_mechanism

from tests.conftest import need
from tests.test_properties import loaded
from textsift.errors import TextsiftError, UsageError
from textsift.kafka import Cluster
from textsift.kafka.login.oauth import ClientCredentials, TokenError


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.calls.append((self.headers["Authorization"], form))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.answer.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.calls, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


JAAS = 'sasl.jaas.config=OAuthBearerLoginModule required clientId="{}" clientSecret="{}" scope="api://k/.default";\n'
KAFKA_4_1 = """sasl.oauthbearer.client.credentials.client.id=my:id
sasl.oauthbearer.client.credentials.client.secret=$3cr3+
sasl.oauthbearer.scope=api://k/.default
"""


@pytest.mark.parametrize("login", [JAAS.format("my:id", "$3cr3+"), KAFKA_4_1, KAFKA_4_1 + JAAS.format("old", "old")])
@pytest.mark.parametrize(
    ("setting", "sent"), [("", "my:id:$3cr3+"), ("sasl.oauthbearer.header.urlencode=true", "my%3Aid:%243cr3%2B")]
)
def test_oauth_sends_what_kafkas_java_client_would(tmp_path, endpoint, caplog, login, setting, sent):
    endpoint.answer = '{"access_token": "granted"}'
    start = "bootstrap.servers=b.example:9092\nsecurity.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
    kafka = loaded(tmp_path, f"{start}sasl.oauthbearer.token.endpoint.url={endpoint.url}\n{login}{setting}")
    assert Cluster(kafka)._tokens.token() == "granted" and not caplog.records
    basic = f"Basic {base64.b64encode(sent.encode()).decode()}"
    form = {"grant_type": ["client_credentials"], "scope": ["api://k/.default"]}
    assert [(header, parse_qs(body)) for header, body in endpoint.calls] == [(basic, form)]


def credentials(url, **more):
    options = {"token_url": url, "client_id": "id", "client_secret": "密码"} | more
    return ClientCredentials({f"sasl_oauth_{name}": value for name, value in options.items()})


@pytest.mark.parametrize(
    ("urlencode", "sent", "scope"), [(False, "id:密码", "a b c"), (True, "id:%E5%AF%86%E7%A0%81", "a%20b c")]
)
def test_oauth_encodes_a_secret_and_a_scope_only_if_told_to(endpoint, urlencode, sent, scope):
    endpoint.answer = '{"access_token": "granted", "expires_in": "60"}'
    assert credentials(endpoint.url, scope="a%20b c", urlencode=urlencode).token() == "granted"
    ((header, body),) = endpoint.calls
    assert (base64.b64decode(header.split()[1]).decode(), parse_qs(body)["scope"]) == (sent, [scope])


@pytest.mark.parametrize(
    ("status", "answer", "message"),
    [
        (401, '{"error": "invalid_client"}', "answered 401; check"),
        (503, "<html>", "answered 503"),
        *((200, answer, "did not answer with an access_token") for answer in ("<html>", "[]", "{}", '{"error": "x"}')),
    ],
)
def test_a_refused_token_says_why(endpoint, status, answer, message):
    endpoint.status, endpoint.answer = status, answer
    with pytest.raises(TokenError, match=message):
        credentials(endpoint.url).token()


def test_a_token_endpoint_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TokenError, match=r"127\.0\.0\.1:\d+ is unreachable"):
            credentials(f"http://127.0.0.1:{closed.getsockname()[1]}").token()


MSK_HOST = "b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com"
MSK = f"""bootstrap.servers={MSK_HOST}:9098
security.protocol = SASL_SSL
sasl.mechanism = AWS_MSK_IAM
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required %s;
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler
"""
MSK_BY_OAUTH = """sasl.mechanism=OAUTHBEARER
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
"""
ASSUMED = """<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"""
ROLE = 'awsRoleArn="arn:aws:iam::111122223333:role/reader" awsRoleSessionName="sift" awsRoleExternalId="007"'


@pytest.fixture
def made_up_account(monkeypatch, tmp_path, endpoint):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    profiles = (f"[{name}]\naws_access_key_id={name.upper()}\naws_secret_access_key=s\n" for name in ("default", "dev"))
    (tmp_path / "aws").write_text("".join(profiles))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.url)
    endpoint.answer = ASSUMED


@pytest.mark.parametrize(
    ("content", "key"),
    [
        (MSK % "", "DEFAULT"),
        (MSK % "awsProfileName=dev", "DEV"),
        (MSK % ROLE, "ROLE"),
        (MSK % "" + MSK_BY_OAUTH, "DEFAULT"),
    ],
    ids=["plain", "profile", "role", "by OAuth"],
)
def test_msks_file_signs_as_its_identity_in_its_brokers_region(tmp_path, made_up_account, endpoint, content, key):
    """Nothing connects to the broker; this is the message that would open the login."""
    cluster = Cluster(loaded(tmp_path, content))
    options = {name: cluster.option("consumer", name) for name in ("security_protocol", "sasl_oauth_token_provider")}
    mechanism = get_sasl_mechanism(cluster.option("consumer", "sasl_mechanism"))(host=MSK_HOST, **options)
    signer, _, region, *_ = json.loads(mechanism.auth_bytes())["x-amz-credential"].split("/")
    assert (signer, region) == (key, "eu-west-1")
    asked = [(parse_qs(form)["RoleSessionName"], parse_qs(form)["ExternalId"]) for _, form in endpoint.calls]
    assert asked == [(["sift"], ["007"])] * (key == "ROLE")


def test_a_profile_or_role_that_cannot_be_had_is_named(tmp_path, made_up_account, endpoint):
    endpoint.status, endpoint.answer = 403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
    for login, cause in (("awsProfileName=gone", "gone"), (ROLE, "AccessDenied")):
        with pytest.raises(TextsiftError, match=f"cannot get its AWS credentials: .*{cause}"):
            Cluster(loaded(tmp_path, MSK % login))


AIVEN = """bootstrap.servers=b.example:12691
security.protocol=SSL
ssl.protocol=TLS
ssl.key.password=changeit
ssl.keystore.location={}
ssl.keystore.password=changeit
ssl.keystore.type=PKCS12
ssl.truststore.location={}
ssl.truststore.password=changeit
ssl.truststore.type=JKS
"""


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """As Aiven's guide makes them. `keytool` writes PKCS #12 whatever the file's name, unless it is told otherwise."""
    need(shutil.which("keytool") and shutil.which("openssl"), "keytool and openssl")
    folder = tmp_path_factory.mktemp("stores")
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem "
        "-out ca.pem -addext subjectAltName=IP:127.0.0.1",
        "openssl pkcs12 -export -inkey key.pem -in ca.pem -out key.p12 -passout pass:changeit",
        "keytool -import -file ca.pem -alias CA -keystore trust.p12 -storepass changeit -noprompt",
        "keytool -import -file ca.pem -alias CA -keystore trust.jks -storetype JKS -storepass changeit -noprompt",
        "keytool -importkeystore -srckeystore key.p12 -srcstorepass changeit -destkeystore key.jks "
        "-deststoretype JKS -deststorepass changeit",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("names", [("key.p12", "trust.jks"), ("key.jks", "trust.p12"), ("key.p12", "ca.pem")], ids=str)
def test_javas_stores_give_mutual_tls(stores, caplog, names):
    ours = Cluster(loaded(stores, AIVEN.format(*names))).option("consumer", "ssl_context")
    theirs = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=stores / "ca.pem")
    theirs.load_cert_chain(stores / "ca.pem", stores / "key.pem")
    theirs.verify_mode = ssl.CERT_REQUIRED
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(theirs.wrap_socket, far, server_side=True)
        with ours.wrap_socket(near, server_hostname="127.0.0.1"), accepted.result(30) as server:
            assert server.getpeercert()["subject"] == ((("commonName", "test"),),)
    assert ours.check_hostname and not caplog.records


def test_a_store_that_cannot_serve_says_why(stores):
    (stores / "cut.jks").write_bytes((stores / "trust.jks").read_bytes()[:60])
    for content, cause in [
        (AIVEN.format("key.p12", "ca.pem").replace("changeit", "wrong"), "key.p12: .* ssl.keystore.password is wrong"),
        (AIVEN.format("key.jks", "ca.pem").replace("changeit", "wrong"), "key.jks: .* ssl.keystore.password is wrong"),
        (AIVEN.format("key.p12", "cut.jks"), "cut.jks: it is not PEM"),
        (AIVEN.format("trust.jks", "ca.pem"), "has no private key"),
        (AIVEN.format("gone.p12", "ca.pem"), "there is no file"),
    ]:
        with pytest.raises(UsageError, match=cause):
            Cluster(loaded(stores, content))
