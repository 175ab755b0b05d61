import argparse
import sys
from pathlib import Path

from ebbtide.spec import settings
from ebbtide.tests.cluster import host


def main():
    parser = argparse.ArgumentParser("python -m ebbtide.tests.cluster")
    parser.add_argument("action", choices=["up", "down"], help="`up` prints the kubeconfig's path")
    parser.add_argument("--folder", type=Path, default=settings.cache() / "cluster")
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    try:
        if arguments.action == "up":
            kubeconfig = host.up(folder)
            print(f"To rehearse on it: export EBBTIDE_SIM_KUBECONFIG={kubeconfig}", file=sys.stderr)
            print(kubeconfig)
        else:
            host.down(folder)
    except host.ClusterError as error:
        sys.exit(str(error))


main()
