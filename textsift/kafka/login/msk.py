"""Amazon MSK's IAM login, with the region, profile and role that AWS's Java library would take."""

import os
import re
from collections.abc import Mapping
from typing import Any

from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam

from textsift.errors import TextsiftError, UsageError

# Our options, and not the client's.
AWS = [f"sasl_aws_{name}" for name in ("profile", "role_arn", "role_session_name", "role_external_id", "sts_region")]

_REGION = re.compile(r"\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:amazonaws\.com|api\.aws)\b")


class AwsLogin:
    """All of a worker's clients share one. botocore renews its credentials.

    login = AwsLogin({"sasl_aws_profile": "prod"}, "b-1.shop.c2.kafka.eu-west-1.amazonaws.com:9098")
    """

    def __init__(self, options: Mapping[str, str], bootstrap: str) -> None:
        """Raises `UsageError` now for what, while the client connects, would look like an unreachable broker."""
        try:
            from botocore.exceptions import BotoCoreError, ClientError
            from botocore.session import Session
        except ImportError:
            raise UsageError("AWS_MSK_IAM needs the extra `msk`: pip install 'textsift[msk]'") from None
        try:
            session = Session(profile=options.get("sasl_aws_profile"))
            in_host = _REGION.search(bootstrap)
            self.region = in_host[1] if in_host else session.get_config_variable("region") or os.getenv("AWS_REGION")
            if not self.region:
                raise UsageError("AWS_MSK_IAM needs the cluster's region: set AWS_DEFAULT_REGION")
            if (credentials := session.get_credentials()) is None:
                raise UsageError("AWS_MSK_IAM found no AWS credentials in the environment, a profile or a role")
            if "sasl_aws_role_arn" in options:
                session.set_config_variable("region", options.get("sasl_aws_sts_region", self.region))
                credentials = _assumed(session, credentials, options)
            credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise TextsiftError(f"AWS_MSK_IAM cannot get its AWS credentials: {error}") from error
        self._credentials = credentials

    def signer(self, host: str) -> Any:
        keys = self._credentials.get_frozen_credentials()
        return AwsMskIamClient(host, keys.access_key, keys.secret_key, self.region, keys.token)


def _assumed(session: Any, source: Any, options: Mapping[str, str]) -> Any:
    from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials

    about = {"RoleSessionName": options.get("sasl_aws_role_session_name", "aws-msk-iam-auth")}
    if "sasl_aws_role_external_id" in options:
        about["ExternalId"] = options["sasl_aws_role_external_id"]
    fetcher = AssumeRoleCredentialFetcher(session.create_client, source, options["sasl_aws_role_arn"], about)
    return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")


class _Mechanism(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """The client hands a mechanism just one object of ours, under the option that is meant for OAuth."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._login: AwsLogin = config["sasl_oauth_token_provider"]

    def _build_client(self) -> Any:
        return self._login.signer(self.host)


register_sasl_mechanism("AWS_MSK_IAM", _Mechanism, overwrite=True)
