"""Google's REST APIs through google-auth, which loads in a seventh of the client library's time."""

import json
import os
import warnings
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...spec.settings import GOOGLE_KEY_VARIABLES
from ..errors import AuthError, CloudError, NoAnswerError, TransientError, classify
from ..local.polling import poll_until
from ..world import World
from .errors import RULES

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from google.auth.transport.requests import AuthorizedSession

Json = dict[str, Any]

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_OPERATION_TIMEOUT = 1200
_SHORTEST_SESSION = 3600

# It advises a quota project, which the provider would ignore.
warnings.filterwarnings("ignore", "Your application has authenticated using end user credentials")


class GcpApi:
    """Calls Google's APIs by paths that start with a service, as in `compute/v1/projects/P`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._access = world.access("gcp")
        self.poll = world.poll
        self.endpoint = self._access.endpoint
        """None for Google's own."""

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        billed: str | None = None,
        **query: Any,
    ) -> Json | None:
        """The answer, or None for a 404. `billed` is the project whose API quota is used."""
        import requests
        from google.auth import exceptions

        headers = {"X-Goog-User-Project": billed} if billed else {}
        try:
            answer = self.session.request(
                method, self.url(path), params=query, json=body, headers=headers, timeout=150
            )
        except (requests.RequestException, exceptions.TransportError) as error:
            kind = TransientError if method == "GET" else NoAnswerError
            raise kind(f"Google Cloud gave no answer: {error}") from error
        except exceptions.GoogleAuthError as error:
            raise self._logged_out(error) from error
        if answer.status_code == 404:
            return None
        if not answer.ok:
            raise classify(_describe(answer.status_code, answer.text), RULES)
        return answer.json() if answer.content else {}

    def log_in(self) -> None:
        """Raises unless there are credentials."""
        _ = self._credentials

    def token(self) -> str:
        """An access token that is valid now."""
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        found = self._credentials
        try:
            if not found.valid:
                found.refresh(Request())
        except exceptions.TransportError as error:
            raise TransientError(f"Google Cloud gave no answer: {error}") from error
        except exceptions.GoogleAuthError as error:
            raise self._logged_out(error) from error
        return str(found.token)

    @property
    def token_expiry(self) -> datetime | None:
        """When the last `token` expires, in UTC. None if the credentials do not say."""
        return self._credentials.expiry

    def email(self) -> str:
        """The address of the person or service account that is logged in."""
        self.token()  # a VM's own account learns its address only with its first token
        if account := getattr(self._credentials, "service_account_email", None):
            return account
        if email := (self.get("openidconnect/v1/userinfo") or {}).get("email"):
            return email
        raise AuthError(
            "Google does not say whose login this is.\nLog in with `gcloud auth "
            "application-default login`, or impersonate a service account."
        )

    @property
    def is_personal(self) -> bool:
        """Whether the calls are made as a person, and not as a service account."""
        return bool(getattr(self._credentials, "refresh_token", None))

    def login_warning(self, seconds: float) -> str | None:
        """Why the login may end before a run of that length does. It asks Google nothing."""
        if self._access.token or seconds <= _SHORTEST_SESSION:
            return None
        found = self._credentials
        outcome = "After that the run can neither see a preemption nor delete its machines."
        if os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN"):
            return f"GOOGLE_OAUTH_ACCESS_TOKEN lasts an hour. {outcome}"
        # Impersonation lasts only as long as the login that it starts from.
        if getattr(getattr(found, "_source_credentials", found), "refresh_token", None):
            return f"A company may end a person's Google login after 1 to 24 hours. {outcome}"
        return None

    @property
    def _credentials(self) -> "Credentials":
        from google.auth import exceptions

        try:
            return self.session.credentials
        except exceptions.GoogleAuthError as error:
            raise auth_failure(error) from error

    def _logged_out(self, error: Exception) -> CloudError:
        """Forgets the credentials, so that a run that is under way picks up a new login."""
        vars(self).pop("session", None)
        return auth_failure(error)

    def get(self, path: str, **query: Any) -> Json | None:
        return self.call("GET", path, **query)

    def is_public(self, path: str) -> bool:
        """Whether a caller with no credentials may read it."""
        import requests

        with requests.Session() as anonymous:
            anonymous.trust_env = self.endpoint is None
            try:
                answer = anonymous.get(self.url(path), timeout=60)
            except requests.RequestException as error:
                raise TransientError(f"Google Cloud gave no answer: {error}") from error
        if answer.status_code >= 500:
            raise classify(_describe(answer.status_code, answer.text), RULES)
        return answer.ok

    def pages(self, path: str, **query: Any) -> Iterator[Json]:
        """Each page of a listing. A 404 raises, since it does not show that nothing is there."""
        token = None
        while True:
            page = self.get(path, **query, pageToken=token)
            if page is None:
                raise AuthError(f"Google Cloud cannot list {path}. Check the project's id.")
            yield page
            if not (token := page.get("nextPageToken")):
                return

    def operate(self, method: str, path: str) -> None:
        """Call a method of Compute Engine and wait for its operation. A 404 is a success."""
        operation = self.call(method, path)

        def done() -> bool:
            nonlocal operation
            if operation and operation["status"] != "DONE":
                # This call itself waits, for up to two minutes.
                operation = self.call("POST", f"compute/v1/{relative(operation['selfLink'])}/wait")
            return not operation or operation["status"] == "DONE"

        if not poll_until(done, every=0, timeout=_OPERATION_TIMEOUT):
            raise NoAnswerError(f"{method} {path} has not finished in {_OPERATION_TIMEOUT} s.")
        errors = (operation or {}).get("error", {}).get("errors", [])
        if failures := [e["message"] for e in errors if e.get("code") != "RESOURCE_NOT_FOUND"]:
            raise classify("\n".join(failures), RULES)

    def url(self, path: str) -> str:
        service, _, rest = path.partition("/")
        # These two repeat the service's name in the path.
        rest = path if service in ("compute", "storage") else rest
        if self._access.endpoint:
            return f"{self._access.endpoint}/{service}/{rest}"
        return f"https://{service}.googleapis.com/{rest}"

    @cached_property
    def session(self) -> "AuthorizedSession":
        from google.auth.transport.requests import AuthorizedSession

        session = AuthorizedSession(credentials(self._access.token))
        session.trust_env = self._access.endpoint is None
        return session


def credentials(token: str | None) -> "Credentials":
    """The credentials that Pulumi's provider would choose, so that both see the same project."""
    import google.auth
    from google.auth import exceptions, impersonated_credentials
    from google.oauth2.credentials import Credentials as Token

    if token:
        return Token(token)
    if given := os.environ.get("GOOGLE_OAUTH_ACCESS_TOKEN"):
        found: Any = Token(given)
    elif variable := next(filter(os.environ.get, GOOGLE_KEY_VARIABLES), None):
        key = os.environ[variable]
        try:
            text = key if key.lstrip().startswith("{") else Path(key).expanduser().read_text()
            found, _ = google.auth.load_credentials_from_dict(json.loads(text), scopes=_SCOPES)
        except (OSError, ValueError, exceptions.DefaultCredentialsError):
            # The error's own text could quote the key.
            raise AuthError(f"{variable} is neither a JSON key nor a key's file.") from None
    else:
        found, _ = google.auth.default(scopes=_SCOPES)
    if account := os.environ.get("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
        found = impersonated_credentials.Credentials(found, account, _SCOPES)
    return found.with_quota_project(_quota_project())


def _quota_project() -> str | None:
    """The project that API calls count against, if a variable names one.

    It is never the one that gcloud wrote into the login: our APIs may be off in that project.
    """
    overridden = os.environ.get("USER_PROJECT_OVERRIDE", "").lower() in ("1", "t", "true")
    billed = os.environ.get("GOOGLE_BILLING_PROJECT") if overridden else None
    return billed or os.environ.get("GOOGLE_CLOUD_QUOTA_PROJECT")


def relative(link: str) -> str:
    """`projects/P/...` from a resource's full link."""
    return link[link.index("projects/") :]


def auth_failure(error: Exception) -> CloudError:
    if getattr(error, "retryable", False):
        return TransientError(str(error))
    if "do not contain the necessary fields" in str(error):
        # After a 401, google-auth tries to renew even a bare token.
        return AuthError(
            "Google Cloud refused the access token.\n"
            "GOOGLE_OAUTH_ACCESS_TOKEN lasts an hour: renew it, or log in another way."
        )
    known = classify(str(error), RULES)
    return known if isinstance(known, AuthError) else AuthError(str(error))


def _describe(status: int, body: str) -> str:
    """An error's text in the form that Pulumi's provider uses, so that `RULES` matches both."""
    try:
        error = json.loads(body)["error"]
        details = [*error.get("errors", []), *error.get("details", [])]
        words = [error["message"], *(found["reason"] for found in details if "reason" in found)]
    except (ValueError, KeyError, TypeError, AttributeError):
        words = [body[:300]]
    return f"googleapi: Error {status}: {', '.join(words)}"
