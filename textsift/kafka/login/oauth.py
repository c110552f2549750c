"""Tokens for SASL/OAUTHBEARER, by OAuth's client credentials grant."""

import base64
import json
import threading
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus
from urllib.request import Request, urlopen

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
        url, scope = self._options["sasl_oauth_token_url"], self._options.get("sasl_oauth_scope")
        # OAuth's standard asks for this encoding. Kafka's own clients leave it out unless they are told otherwise.
        encoded: Callable[[str], str] = quote_plus if self._options.get("sasl_oauth_urlencode", True) else str
        form = "grant_type=client_credentials" + (f"&scope={encoded(scope)}" if scope else "")
        request = Request(url, form.encode(), {"Accept": "application/json"})
        login = ":".join(encoded(self._options[f"sasl_oauth_client_{part}"]) for part in ("id", "secret"))
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        try:
            with urlopen(request, timeout=5) as response:
                answer = json.load(response)
            return answer["access_token"], float(answer.get("expires_in", _USUAL_SECONDS))
        except HTTPError as error:
            raise TokenError(f"{url} answered {error.code}; check the OAuth client id, secret and scope") from None
        except (OSError, HTTPException) as error:
            raise TokenError(f"{url} is unreachable: {getattr(error, 'reason', error)}") from None
        except (ValueError, KeyError, TypeError):
            raise TokenError(f"{url} did not answer with an access_token") from None
