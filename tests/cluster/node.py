"""The first process in the cluster's namespaces: it starts the control plane and the node."""

import contextlib
import json
import os
import shlex
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from ebbtide.tests.cluster import images, metrics

ADDRESS = "10.244.0.1"
PODS = "10.244.0.0/24"
SERVICES = "10.96.0.0/16"
# Kubelet insists on these values, and would otherwise set them for the whole host.
_KUBELET_TUNABLES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def main():
    if os.getpid() != 1:
        sys.exit("This would change the host's mounts. Use `python -m ebbtide.tests.cluster up`.")
    door = socket.socket(fileno=int(sys.argv[1]))
    door.set_inheritable(False)
    isolate_files()
    make_network()
    start_runtime()
    start_control_plane()
    start_node()
    metrics.serve()
    threading.Thread(target=forward, args=[door], daemon=True).start()
    until("kubectl wait --for=condition=Ready node/test-node --timeout=60s")
    until("kubectl wait --for=condition=Available apiservice/v1beta1.metrics.k8s.io")
    until("kubectl get serviceaccount default")
    Path("ready").touch()
    while True:
        os.wait()


def isolate_files():
    socket.sethostname("test-node")
    for folder in ("/run", "/var/lib", "/var/log"):
        run(f"mount -t tmpfs tmpfs {folder}")
    # Kubelet keeps sockets in its folder, and a socket's path has room for only 107 bytes.
    for folder in ("kubelet", "/var/lib/kubelet"):
        Path(folder).mkdir(exist_ok=True)
    run("mount --bind kubelet /var/lib/kubelet")
    # Containers share the host's /usr, read-only, and a GPU's driver is mounted inside that.
    Path("/run/driver/nvidia/bin").mkdir(parents=True)
    run("mount -t overlay -o lowerdir=/run/driver:/usr/local overlay /usr/local")
    for group in ("vm", "kernel", "fs"):
        run(f"mount --bind -o ro /proc/sys/{group} /proc/sys/{group}")
    for name, value in _KUBELET_TUNABLES.items():
        private = Path("/run", name.replace("/", "."))
        private.write_text(f"{value}\n")
        run(f"mount --bind {private} /proc/sys/{name}")
    run("umount -R /sys/fs/cgroup")
    run("mount -t sysfs -o ro sysfs /sys")
    run("mount -t tmpfs tmpfs /sys/fs/cgroup")
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        if controller := line.split(":")[1]:
            folder = Path("/sys/fs/cgroup", controller.removeprefix("name="))
            folder.mkdir()
            options = f"none,{controller}" if controller.startswith("name=") else controller
            run(f"mount -t cgroup -o {options} cgroup {folder}")
    run("mount --make-rshared /")


def make_network():
    """There is no default route, so nothing in the cluster reaches the host or beyond."""
    run("ip link set lo up")
    run("ip link add cni0 address 02:00:00:00:00:01 type bridge")
    run(f"ip address add {ADDRESS}/24 dev cni0")
    run("ip link set cni0 up")
    run(f"ip route add {SERVICES} dev cni0")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": PODS}]],
        "routes": [{"dst": SERVICES}],
    }
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "hairpinMode": True}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{**bridge, "ipam": addresses}]}
    Path("cni").mkdir()
    Path("cni/pods.conflist").write_text(json.dumps(network))


def start_runtime():
    here = Path.cwd()
    base = json.loads(run("ctr oci spec"))
    base["process"].pop("rlimits", None)
    base["mounts"] += json.loads(Path("mounts.json").read_text())
    Path("container.json").write_text(json.dumps(base))
    Path("containerd.toml").write_text(f"""
        version = 2
        root = "{here}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE}"
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "{os.environ["CNI_PATH"]}", conf_dir = "{here}/cni" }}
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        base_runtime_spec = "{here}/container.json"
    """)
    start("containerd -c containerd.toml")
    for archive in here.glob("*.tar"):
        until(f"ctr -n k8s.io images import {archive.name}")


def start_control_plane():
    start("etcd --data-dir /run/etcd --unsafe-no-fsync --heartbeat-interval 200 --log-level warn")
    start(f"""kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS}
        --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv
        --authorization-mode=RBAC --service-cluster-ip-range={SERVICES}
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-account-issuer=https://kubernetes.default.svc
        --kubelet-preferred-address-types=InternalIP""")
    until("kubectl get --raw /readyz")
    common = "--kubeconfig=inside.kubeconfig --leader-elect=false --secure-port=0"
    start(f"""kube-controller-manager {common} --root-ca-file=tls.crt
        --service-account-private-key-file=accounts.key --flex-volume-plugin-dir=/run/flex
        --horizontal-pod-autoscaler-sync-period=5s""")
    start(f"kube-scheduler {common}")


def start_node():
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "oomScoreAdj": 0,
        "resolvConf": "",
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/run/flex",
        # A collected image could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    }
    Path("kubelet.json").write_text(json.dumps(settings))
    start(f"""kubelet --config=kubelet.json --kubeconfig=inside.kubeconfig --node-ip={ADDRESS}
        --housekeeping-interval=5s""")
    start(f"""kube-proxy --kubeconfig=inside.kubeconfig --proxy-mode=nftables --oom-score-adj=0
        --cluster-cidr={PODS} --conntrack-max-per-core=0
        --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0""")
    Path("Corefile").write_text(f"""cluster.local:53 {{
        bind {ADDRESS}
        kubernetes {{
            kubeconfig inside.kubeconfig test
            ttl 1
        }}
    }}""")
    start("coredns -conf Corefile")


def forward(door):
    """Carries connections from the host's loopback to the API server."""

    def carry(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    while True:
        ends = door.accept()[0], socket.create_connection(("127.0.0.1", 6443))
        for pair in (ends, ends[::-1]):
            pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=carry, args=pair, daemon=True).start()


def run(command):
    return subprocess.run(shlex.split(command), check=True, stdout=subprocess.PIPE).stdout


def start(command):
    words = shlex.split(command)
    with open(f"{words[0]}.log", "w") as log:
        subprocess.Popen(words, stdout=log, stderr=log)


def until(command):
    """The host gives up on a boot that takes too long."""
    print(f"Waiting for: {command}", flush=True)
    while subprocess.run(shlex.split(command), capture_output=True).returncode:
        time.sleep(0.5)


if __name__ == "__main__":
    main()
