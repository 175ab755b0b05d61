"""The modules that the fork server of `forked` imports once for all commands."""

import gc
import importlib
import os
import sys
import tempfile
import threading

from ebbtide.cli import foreground, main
from ebbtide.infra.engine import sdks
from ebbtide.tests.support.lab import OFFLINE

# Not `ebbtide.tasks`, whose import sets up the signals of the process.
_MODULES = """
    prefect.main prefect.flow_engine prefect.task_engine prefect.artifacts prefect.runtime
    ebbtide.runs.start ebbtide.runs.guard ebbtide.infra.engine.stack asyncssh
    google.auth.transport.requests oci.core databricks.sdk kubernetes
    fastapi alembic.command sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite
"""
_SDKS = """
    pulumi_gcp.compute pulumi_gcp.container pulumi_gcp.storage pulumi_databricks
    pulumi_oci.core pulumi_oci.autoscaling pulumi_kubernetes.core.v1 pulumi_kubernetes.apps.v1
    pulumi_kubernetes.autoscaling.v2 pulumi_kubernetes.policy.v1 pulumi_kubernetes.batch.v1
"""

for name in [name for name in os.environ if name.startswith(("PREFECT_", "PULUMI_"))]:
    del os.environ[name]
sys.dont_write_bytecode = False
gc.disable()
with tempfile.TemporaryDirectory() as home:
    # Prefect sets up its logging as it loads, so it gets the settings that the CLI would give it.
    os.environ |= OFFLINE | foreground._QUIET_PREFECT | {"PREFECT_HOME": home}
    for module in _MODULES.split():
        importlib.import_module(module)
    sdks.load(_SDKS.split())
gc.freeze()
gc.enable()
assert threading.active_count() == 1, "an import started a thread, which a fork would lose"


def run_cli(arguments):
    """Run the CLI as a new interpreter would, with the environment that this process has now."""
    from prefect import context

    context.GLOBAL_SETTINGS_CONTEXT = context.root_settings_context()
    sys.argv = ["ebbtide", *arguments]
    main.main()
