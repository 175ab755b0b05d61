"""A credential plugin for kubectl and Pulumi, so that no kubeconfig holds a token that expires.

Unlike gke-gcloud-auth-plugin it needs no gcloud, and uses the identity that built the cluster.
"""

import json
import sys
from datetime import datetime
from typing import Any

from ..errors import AuthError, CloudError, TransientError
from ..gcp.api import credentials
from ..world import World, open_world

API_VERSION = "client.authentication.k8s.io/v1"


class Tokens:
    def __init__(self, world: World) -> None:
        self._world = world
        self._credentials: Any = None

    def fresh(self) -> tuple[str, datetime | None]:
        """An access token, and when it expires, in UTC."""
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        try:
            self._credentials = self._credentials or credentials(self._world.access("gcp").token)
            if not self._credentials.valid:
                self._credentials.refresh(Request())
        except exceptions.GoogleAuthError as error:
            passing = error.retryable or isinstance(error, exceptions.TransportError)
            raise (TransientError if passing else AuthError)(str(error)) from error
        return self._credentials.token, self._credentials.expiry


def main() -> None:
    try:
        token, expiry = Tokens(open_world(sys.argv[1:] == ["simulated"])).fresh()
    except CloudError as error:
        sys.exit(str(error))
    status = {"token": token}
    if expiry:
        status["expirationTimestamp"] = f"{expiry:%Y-%m-%dT%H:%M:%SZ}"
    print(json.dumps({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}))


if __name__ == "__main__":
    main()
