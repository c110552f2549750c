"""Reads a Kafka client's `client.properties`, as the rented services hand it out, into our own settings."""

import logging
import re
from pathlib import Path
from typing import Any

import javaproperties

from textsift.errors import UsageError

log = logging.getLogger(__name__)

# Java's keys, then librdkafka's, which some services hand out under the same file name.
_OPTIONS = {
    key: key.replace(".", "_")
    for key in "security.protocol sasl.mechanism client.id session.timeout.ms heartbeat.interval.ms request.timeout.ms "
    "connections.max.idle.ms metadata.max.age.ms max.request.size compression.type ssl.truststore.password "
    "ssl.keystore.password".split()
} | {
    "sasl.oauthbearer.token.endpoint.url": "sasl_oauth_token_url",
    "sasl.oauthbearer.client.credentials.client.id": "sasl_oauth_client_id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl_oauth_client_secret",
    "sasl.oauthbearer.header.urlencode": "sasl_oauth_urlencode",
    "ssl.truststore.location": "ssl_cafile",
    "sasl.mechanisms": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "sasl.oauthbearer.client.id": "sasl_oauth_client_id",
    "sasl.oauthbearer.client.secret": "sasl_oauth_client_secret",
    "sasl.oauthbearer.scope": "sasl_oauth_scope",
    "sasl.oauthbearer.extensions": "sasl_oauth_extensions",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
    "ssl.keystore.location": "ssl_certfile",
}
_LOGIN = {
    "username": "sasl_plain_username",
    "password": "sasl_plain_password",
    "clientId": "sasl_oauth_client_id",
    "clientSecret": "sasl_oauth_client_secret",
    "scope": "sasl_oauth_scope",
    "awsProfileName": "sasl_aws_profile",
    "awsRoleArn": "sasl_aws_role_arn",
    "awsRoleSessionName": "sasl_aws_role_session_name",
    "awsRoleExternalId": "sasl_aws_role_external_id",
    "awsStsRegion": "sasl_aws_sts_region",
}
_LOGIN_PAIR = re.compile(r"""([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))""")
# These choose Java classes, are for other programs, or ask for what the worker does anyway.
_NEEDLESS = re.compile(
    r"acks|client\.dns\.lookup|sasl\.oauthbearer\.method|ssl\.protocol|ssl\.\w+store\.type|.*\.class|.*serializer"
    r"|(schema\.registry|basic\.auth)\..*"
)


def read_properties(path: Path) -> dict[str, Any]:
    """The part of `[kafka]` that the file holds."""
    try:
        given = {key: value.strip() for key, value in javaproperties.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or 'not UTF-8 properties'}") from error
    bootstrap = given.pop("bootstrap.servers", None) or given.pop("metadata.broker.list", None)
    options: dict[str, Any] = _login_options(given.pop("sasl.jaas.config", ""), path)
    options |= {_OPTIONS[key]: value for key, value in given.items() if key in _OPTIONS and value}
    _as_kafka_takes_them(options, given, path.parent)
    if (check := given.pop("ssl.endpoint.identification.algorithm", None)) is not None:
        options["ssl_check_hostname"] = check.lower() == "https"
    if not options and not bootstrap:
        raise UsageError(f"{path} has no Kafka client properties, such as bootstrap.servers")
    # Only what looks like a key is quoted, since a broken line may be part of a secret.
    if unused := [key for key in given if key not in _OPTIONS and not _NEEDLESS.fullmatch(key)]:
        names = (key if re.fullmatch(r"[a-z]+(\.[a-z]+)+", key) else "a line that is no property" for key in unused)
        log.warning("%s: not used: %s; set what you need in [kafka.options]", path, ", ".join(names))
    return {"options": options} | ({"bootstrap": re.sub(r"\w+://", "", bootstrap)} if bootstrap else {})


def _as_kafka_takes_them(options: dict[str, Any], given: dict[str, str], folder: Path) -> None:
    """Changes the options whose value, or whose absence, means something else to our client."""
    if "security_protocol" in options:
        options["security_protocol"] = options["security_protocol"].upper()
    if options.get("compression_type") == "none":
        del options["compression_type"]
    if given.get("sasl.login.callback.handler.class", "").endswith("IAMOAuthBearerLoginCallbackHandler"):
        options["sasl_mechanism"] = "AWS_MSK_IAM"  # the same identity, on the same port of MSK
    if options.get("sasl_mechanism") == "OAUTHBEARER":
        options.setdefault("sasl_oauth_urlencode", False)
    for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile"):
        if name in options and not Path(options[name]).exists():  # Kafka's tools are run in the file's folder
            options[name] = str(folder / options[name])


def _login_options(jaas: str, path: Path) -> dict[str, Any]:
    pairs = {name: re.sub(r"\\(.)", r"\1", "".join(values)) for name, *values in _LOGIN_PAIR.findall(jaas)}
    if unused := [name for name in pairs if name not in _LOGIN and not name.startswith("extension_")]:
        log.warning("%s: not used in sasl.jaas.config: %s", path, ", ".join(unused))
    options = {_LOGIN[name]: value for name, value in pairs.items() if name in _LOGIN}
    extensions = [
        f"{name.removeprefix('extension_')}={v}" for name, v in pairs.items() if name.startswith("extension_")
    ]
    return options | ({"sasl_oauth_extensions": ",".join(extensions)} if extensions else {})
