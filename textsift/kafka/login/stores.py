"""Reads Java's key stores and trust stores, in PKCS #12 or JKS, since Python's `ssl` takes only PEM."""

import hashlib
import io
import secrets
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

from textsift.errors import UsageError

STORE_PASSWORDS = ["ssl_truststore_password", "ssl_keystore_password"]  # our options, and not the client's

_JKS = bytes.fromhex("feedfeed00000002")
_JKS_CIPHER = bytes.fromhex("2b060104012a021101010500")  # its identifier, which the encrypted key follows

_Store = tuple[Any, list[bytes]]  # a private key or None, and certificates in DER, the key's own first


def tls_context(options: Mapping[str, Any]) -> ssl.SSLContext | None:
    """None if the certificates are all PEM, which the client reads itself."""
    trusted, own = (_java_store(options, name) for name in ("ssl_cafile", "ssl_certfile"))
    if not trusted and not own:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = options.get("ssl_check_hostname", True)
    if trusted:
        context.load_verify_locations(cadata=b"".join(trusted[1]))
    elif "ssl_cafile" in options:
        context.load_verify_locations(options["ssl_cafile"])
    else:
        context.load_default_certs()
    if own:
        if own[0] is None:
            raise UsageError(f"the key store {options['ssl_certfile']} has no private key")
        password = secrets.token_hex().encode()  # `ssl` reads a key only from a file, so it is encrypted there
        encryption = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile() as file:
            file.write(own[0].private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption))
            file.write("".join(map(ssl.DER_cert_to_PEM_cert, own[1])).encode())
            file.flush()
            context.load_cert_chain(file.name, password=password)
    elif "ssl_certfile" in options:
        context.load_cert_chain(options["ssl_certfile"], options.get("ssl_keyfile"), options.get("ssl_password", ""))
    return context


def _java_store(options: Mapping[str, Any], name: str) -> _Store | None:
    if name not in options or b"-----BEGIN" in (content := Path(options[name]).read_bytes()):
        return None
    has_key = name == "ssl_certfile"
    password = options.get(option := STORE_PASSWORDS[has_key])
    try:
        if content.startswith(_JKS):
            key, certificates = _read_jks(content, options.get("ssl_password", password or "") if has_key else None)
        else:
            key, own, others = pkcs12.load_key_and_certificates(content, password.encode() if password else None)
            certificates = [certificate.public_bytes(Encoding.DER) for certificate in (own, *others) if certificate]
    except ValueError:
        raise UsageError(
            f"cannot read {options[name]}: it is not PEM, PKCS #12 or JKS, or {option.replace('_', '.')} is wrong"
        ) from None
    if not certificates:
        raise UsageError(f"{options[name]} has no certificates")
    return key, certificates


def _read_jks(content: bytes, key_password: str | None) -> _Store:
    """With a password, the first key and its chain. With none, the trusted certificates. Raises `ValueError`."""
    stream = io.BytesIO(content.removeprefix(_JKS))

    def take(size: int) -> bytes:
        if len(taken := stream.read(size)) < size:
            raise ValueError("the store is cut off")
        return taken

    def sized(width: int) -> bytes:
        return take(int.from_bytes(take(width)))

    def certificate() -> bytes:
        sized(2)  # its type
        return sized(4)

    trusted = []
    for _ in range(int.from_bytes(take(4))):
        is_key, _alias, _time = int.from_bytes(take(4)) == 1, sized(2), take(8)
        if not is_key:
            trusted.append(certificate())
            continue
        protected, chain = sized(4), [certificate() for _ in range(int.from_bytes(take(4)))]
        if key_password is not None:
            return _jks_key(protected, key_password.encode("utf-16-be")), chain
        trusted += chain[:1]
    return None, trusted


def _jks_key(protected: bytes, password: bytes) -> Any:
    """The key lies between a salt and a checksum, under a mask of chained SHA-1 digests."""
    octets = protected[protected.index(_JKS_CIPHER) + len(_JKS_CIPHER) :]
    octets = octets[2 + (octets[1] & 0x7F if octets[1] & 0x80 else 0) :]  # after DER's tag and length
    digest, masked, mask = octets[:20], octets[20:-20], b""
    while len(mask) < len(masked):
        mask += (digest := hashlib.sha1(password + digest).digest())
    return serialization.load_der_private_key(bytes(a ^ b for a, b in zip(masked, mask, strict=False)), None)
