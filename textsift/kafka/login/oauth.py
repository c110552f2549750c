"""Tokens for SASL/OAUTHBEARER, by OAuth's client credentials grant."""

import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

_RENEWAL = 0.8  # of a token's life
_RETRY_SECONDS = 30
_USUAL_SECONDS = 300  # of one whose answer names none


class TokenError(errors.KafkaConnectionError):  # type: ignore[misc]
    """To the client a failed connection, which it tries again."""


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """All of a worker's clients share one, and so one token."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options, self._lock = options, threading.Lock()
        self._token, self._due, self._expiry = "", 0.0, 0.0

    def token(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._due:
                try:
                    self._token, seconds = self._fetch()
                    self._due, self._expiry = now + _RENEWAL * seconds, now + seconds
                except TokenError:
                    if now >= self._expiry:
                        raise
                    self._due = min(now + _RETRY_SECONDS, self._expiry)  # the old one is still good
            return self._token

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._options.get("sasl_oauth_extensions", "").split(",") if pair)
        return {name.strip(): value.strip() for name, _, value in pairs}

    def _fetch(self) -> tuple[str, float]:
        import httpx2  # here, since these are slow to load and most clusters need neither
        from authlib.integrations.httpx_client import OAuth2Client, OAuthError

        url, scope = self._options["sasl_oauth_token_url"], self._options.get("sasl_oauth_scope")
        client_id, secret = (self._options[f"sasl_oauth_client_{part}"] for part in ("id", "secret"))
        # OAuth's standard asks for this encoding. Kafka's own clients leave it out unless they are told otherwise.
        if not (encode := self._options.get("sasl_oauth_urlencode", True)):
            client_id, secret = (part.encode().decode("latin-1") for part in (client_id, secret))  # to send UTF-8
            scope = scope and unquote_plus(scope)  # as the provider would read it, since Authlib encodes it anyway
        try:
            with OAuth2Client(client_id, secret, scope=scope, encode_client_credentials=encode, timeout=5) as client:
                client.register_compliance_hook("access_token_response", httpx2.Response.raise_for_status)
                answer = client.fetch_token(url, grant_type="client_credentials")
            return answer["access_token"], float(answer.get("expires_in", _USUAL_SECONDS))
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            raise TokenError(f"{url} answered {status}; check the OAuth client id, secret and scope") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise TokenError(f"{url} is unreachable: {error}") from None
        except (OAuthError, ValueError, KeyError, TypeError):
            raise TokenError(f"{url} did not answer with an access_token") from None
