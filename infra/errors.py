"""Cloud errors, typed by their remedy: retry here, go elsewhere, or stop."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

FailureScope = Literal["zone", "region", "entry", "account"]
"""How much a refusal rules out. `entry` is the whole of one `resources` entry."""


class CloudError(Exception):
    """A failure, in the cloud's own words. Unless a subclass says otherwise, the run stops."""

    def __init__(self, message: str, reach: FailureScope = "zone") -> None:
        super().__init__(message)
        self.reach: FailureScope = reach


class TransientError(CloudError):
    """The same request may work in a moment."""

    retried = False
    """Its retries are used up."""


class NoAnswerError(TransientError):
    """The request may have worked: what it was creating may exist, now or later."""


class ConflictError(TransientError):
    """Something else is in the way, such as a machine that still uses the network."""


class CapacityError(CloudError):
    """The cloud has no such machine within `reach`."""


class PartialCapacityError(CapacityError):
    """The cloud waited for the machines and got only some, which have billed meanwhile."""


class QuotaError(CloudError):
    """The account's quota allows no more machines within `reach`."""


class LateRefusalError(CloudError):
    """The cloud asks for machines only when it is given the job, and got none. Nothing has run."""

    def __init__(self, refusal: CapacityError | QuotaError) -> None:
        super().__init__(str(refusal), refusal.reach)
        self.refusal = refusal


class AuthError(CloudError):
    """Credentials are missing or wrong, or lack a permission."""


class InvalidError(CloudError):
    """The cloud will never accept this request."""


@dataclass(frozen=True)
class Rule:
    """Maps a phrase in a cloud's message to an error, and to advice for the user.

    `<NAME>` in the phrase matches any text, and `{NAME}` repeats that text in the fix.
    """

    phrase: str
    error: type[CloudError]
    reach: FailureScope = "zone"
    fix: str = ""

    def match(self, text: str) -> re.Match[str] | None:
        parts = re.split(r"<(\w+)>", self.phrase)
        pattern = "".join(
            f"(?P<{part}>.*?)" if index % 2 else re.escape(part) for index, part in enumerate(parts)
        )
        return re.search(pattern, text, re.IGNORECASE)


# What the network and Pulumi's plugins say, whichever the cloud.
_COMMON_RULES = (
    Rule("connection reset by peer", NoAnswerError),
    Rule("unexpected EOF", NoAnswerError),
    Rule("error reading from server: EOF", NoAnswerError),
    Rule("context deadline exceeded", NoAnswerError),
    Rule("timeout while waiting for state", NoAnswerError),
    Rule("Client.Timeout exceeded", NoAnswerError),
    Rule("http2: client connection lost", NoAnswerError),
    Rule("i/o timeout", NoAnswerError),
    Rule("TLS handshake timeout", TransientError),
    Rule("connection refused", TransientError),
    Rule("no such host", TransientError),
    Rule("network is unreachable", TransientError),
    Rule("Temporary failure in name resolution", TransientError),
)


def classify(text: str, rules: Iterable[Rule]) -> CloudError:
    """The error for the first rule whose phrase occurs in `text`."""
    for rule in (*rules, *_COMMON_RULES):
        if found := rule.match(text):
            fix = rule.fix.format(**found.groupdict())
            return rule.error(f"{text}\n{fix}" if fix else text, rule.reach)
    return CloudError(text)
