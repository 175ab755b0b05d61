"""`make demo-kubernetes`: train the digits model in a pod, fetch it, and leave nothing."""

import sys

from ebbtide.tests.cluster.rehearsal import rehearsal, say


def main():
    with rehearsal("digits", serves=False) as demo:
        say("Training in a pod")
        print(demo.ebbtide("run", "kubernetes.yaml"), end="")
        say("Fetching the model")
        print(demo.ebbtide("fetch", "digits-pod", "fetched"), end="")
        model = demo.project / "fetched/results/model.pkl"
        print(f"{model.name} has {model.stat().st_size:,} bytes.")
        demo.require_nothing_left()
        if left := demo.kubectl.names("jobs,pods,services", "-l", "ebbtide-env"):
            sys.exit(f"Still there: {', '.join(left)}")
        print("The cluster holds nothing of the run.")


if __name__ == "__main__":
    main()
