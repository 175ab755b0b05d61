"""`make demo-serve`: train a model, serve it on simulated GKE, ask it something, leave nothing."""

import json
import sys
import time

from ebbtide.tests.cluster import install
from ebbtide.tests.cluster.rehearsal import rehearsal, say


def main():
    with rehearsal("serve") as demo:
        ebbtide = demo.ebbtide
        say("Training and exporting the model on a simulated machine")
        packages = f"envs.PYTHONPATH={install.tensorflow_packages()}"
        trained = json.loads(ebbtide("run", "train.yaml", "--set", packages, "--json"))

        say("Serving it on simulated GKE")
        try:
            model = f"model.path={trained['outputs']}/export"
            served = json.loads(ebbtide("run", "ebbtide.yaml", "--set", model, "--json"))
            ask(demo.kubectl, served["endpoint"], demo.project / "samples.jsonl")
        finally:
            say("Tearing it down")
            print(ebbtide("down", "classifier", check=False), end="")
        demo.require_nothing_left()
        print("The simulator holds nothing.")


def ask(kubectl, endpoint, samples):
    sample = json.loads(samples.read_text().splitlines()[0])
    say(f"Asking {endpoint} about this image")
    for row in range(0, 64, 8):
        print(
            "   ", "".join(" .+#"[int(p) * 4 // 17] * 2 for p in sample["instance"][row : row + 8])
        )
    try:
        kubectl.call("ebbtide-demo", endpoint, sample["instance"], calls=1)
        give_up = time.monotonic() + 120
        while not (answers := kubectl.answers("ebbtide-demo")) and time.monotonic() < give_up:
            time.sleep(0.5)
    finally:
        kubectl("delete", "pod", "ebbtide-demo", "--ignore-not-found")
    answer = answers[0] if answers else "none"
    print(f"Prediction: {json.dumps(answer)}")
    if not isinstance(answer, dict) or answer["digit"] != sample["expect"]["digit"]:
        sys.exit(f"The image is labelled {sample['expect']['digit']}.")


if __name__ == "__main__":
    main()
