"""A model on trial, which reads a share of the posts and decides nothing."""

import logging
from collections.abc import Mapping

from textsift.config.settings import Settings
from textsift.decision.policy import Policy
from textsift.decision.thresholds import thresholds_for
from textsift.errors import UsageError
from textsift.models.bundle import Bundle
from textsift.models.engine import Engine
from textsift.models.manifest import Manifest

log = logging.getLogger(__name__)


class Shadow:
    """`bundle` beside the served model called `name`. Its policy is the one that promoting it would give.

    shadow = Shadow("spam", loader.open("bundles/new"), settings, manifests, policy)
    """

    def __init__(
        self, name: str, bundle: Bundle, settings: Settings, manifests: Mapping[str, Manifest], served: Policy
    ) -> None:
        self.name, self.settings, self.engine = name, settings.shadow[name], Engine({name: bundle})
        try:
            thresholds = thresholds_for(settings.thresholds, {**manifests, name: bundle.manifest})
            self.policy = Policy(thresholds, served.rules, served.escalation)
        except UsageError as error:
            log.warning("the shadow of %s could not be promoted: %s", name, error)
            self.policy = served
