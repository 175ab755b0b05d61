"""Forks the CLI from a server that has its imports done, which are a third of a short run's CPU.

A command is still a process of its own, which leads its own session and can be killed.
"""

import atexit
import contextlib
import multiprocessing
import multiprocessing.connection
import os
import subprocess
import sys
import threading
import time
import traceback

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["ebbtide.tests.support.preloaded"])
# An exit code can be read only once, and starting a process reads those of the others.
_exit_codes = threading.Lock()


class ForkedCli:
    """`ebbtide ARGUMENTS`, with the part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, cwd, env, stdout, stderr):
        """`stdout` and `stderr` are the paths of files that exist, or of a terminal."""
        self._process = _CONTEXT.Process(target=_run, args=(arguments, cwd, env, stdout, stderr))
        with _exit_codes:
            self._process.start()
        self.args, self.pid = arguments, self._process.pid
        # A signal to its group would be lost until it leads one.
        with contextlib.suppress(ProcessLookupError):
            while os.getpgid(self.pid) != self.pid and self.poll() is None:
                time.sleep(0.005)

    def poll(self):
        with _exit_codes:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if self.poll() is None:
            multiprocessing.connection.wait([self._process.sentinel], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def _run(arguments, cwd, env, stdout, stderr):
    from ebbtide.tests.support.preloaded import run_cli

    for descriptor, path in enumerate((os.devnull, stdout, stderr)):
        opened = os.open(path, os.O_RDWR | os.O_NOCTTY)
        os.dup2(opened, descriptor)
        os.close(opened)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))  # as a new interpreter sets it
    os.chdir(cwd)
    os.environ.clear()
    os.environ |= env
    os.setsid()
    try:
        run_cli(arguments)
    except Exception:
        traceback.print_exc()
        sys.exit(1)
    finally:
        # The interpreter's own last steps, in its order. `multiprocessing` skips the second.
        threading._shutdown()
        atexit._run_exitfuncs()
