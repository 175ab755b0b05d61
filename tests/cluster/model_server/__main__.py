"""Stands in for tensorflow_model_server, which no package offers. It runs inside a pod.

It loads the real SavedModel with TensorFlow and keeps the real server's flags, REST shapes and
quirks. It speaks no gRPC and reads batching settings without batching.
"""

import argparse
import os
import signal
import socket
import sys
import time
from pathlib import Path

import config
import rest


def main():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    flags = read_flags()
    if flags.batching_parameters_file and not flags.enable_batching:
        fail("INVALID_ARGUMENT: batching_parameters_file is set without setting enable_batching")
    try:
        largest = config.largest_request(flags.batching_parameters_file)
        metrics_path = config.metrics_path(flags.monitoring_config_file)
        name, base, pinned = flags.model_name, flags.model_base_path, None
        if flags.model_config_file:
            name, base, pinned = config.model(flags.model_config_file)
    except (OSError, ValueError) as error:
        fail(f"INVALID_ARGUMENT: {error}")
    version = wait_for_version(name, base, pinned, flags.file_system_poll_wait_seconds)
    model = load(name, version, Path(base, str(version)), flags)
    # As in the real server, no port opens until the model has loaded.
    with socket.create_server(("", flags.port)):
        rest.serve(flags.rest_api_port, model, metrics_path, flags.enable_batching and largest)


def read_flags():
    name = os.environ["MODEL_NAME"]
    defaults = {
        "port": 8500,
        "rest_api_port": 0,
        "model_name": name,
        "model_base_path": f"{os.environ['MODEL_BASE_PATH']}/{name}",
        "model_config_file": "",
        "model_config_file_poll_wait_seconds": 0,
        "file_system_poll_wait_seconds": 1,
        "batching_parameters_file": "",
        "monitoring_config_file": "",
        "rest_api_timeout_in_ms": 30000,
        "rest_api_num_threads": 8,
        "max_num_load_retries": 5,
        "load_retry_interval_micros": 60_000_000,
        "tensorflow_intra_op_parallelism": 0,
        "tensorflow_inter_op_parallelism": 0,
    }
    parser = argparse.ArgumentParser("tensorflow_model_server", allow_abbrev=False)
    for flag, default in defaults.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    for flag in ("enable_batching", "enable_model_warmup"):
        switch = {"true": True, "false": False}.__getitem__
        parser.add_argument(f"--{flag}", type=switch, nargs="?", const=True, default=False)
    flags = parser.parse_args()
    if flags.rest_api_num_threads < 2:
        fail("INVALID_ARGUMENT: the HTTP server needs a thread besides its event loop")
    return flags


def wait_for_version(name, base, pinned, poll):
    """A wrong path does not end the real server: it says so, and looks again for ever."""
    while True:
        if not os.path.isdir(base):
            log(f"Could not find base path {base} for servable {name}")
        elif not (versions := [int(child) for child in os.listdir(base) if child.isdecimal()]):
            log(f"No versions of servable {name} found under base path {base}.")
        elif pinned is None or pinned in versions:
            return max(versions) if pinned is None else pinned
        else:
            log(f"Version {pinned} of servable {name}, which was requested, was not found")
        time.sleep(poll if poll > 0 else 1e9)


def load(name, version, folder, flags):
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    import servable

    for retries_left in range(flags.max_num_load_retries, -1, -1):
        try:
            model = servable.Servable(name, version, folder, flags)
        except Exception as error:
            cause = " ".join(str(error).split())
            log(f"Loading servable: {{name: {name} version: {version}}} failed: {cause}")
            time.sleep(flags.load_retry_interval_micros / 1e6 if retries_left else 0)
        else:
            log(f"Successfully loaded servable version {{name: {name} version: {version}}}")
            return model
    fail("UNKNOWN: 1 servable(s) did not become available")


def log(text):
    print(text, file=sys.stderr, flush=True)


def fail(text):
    log(f"Failed to start server. Error: {text}")
    os._exit(255)


main()
