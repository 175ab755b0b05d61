"""A credential plugin for kubectl and Pulumi, so that no kubeconfig holds a token that expires.

Unlike gke-gcloud-auth-plugin it needs no gcloud, and uses the identity that built the cluster.
"""

import json
import sys

from ..errors import CloudError
from ..gcp.api import GcpApi
from ..world import open_world

API_VERSION = "client.authentication.k8s.io/v1"


def main() -> None:
    try:
        api = GcpApi(open_world(sys.argv[1:] == ["simulated"]))
        status = {"token": api.token()}
    except CloudError as error:
        sys.exit(str(error))
    if expiry := api.token_expiry:
        status["expirationTimestamp"] = f"{expiry:%Y-%m-%dT%H:%M:%SZ}"
    print(json.dumps({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}))


if __name__ == "__main__":
    main()
