"""Looks at processes that may exit at any moment."""

import contextlib

import psutil


def marked(variable, value):
    """The live processes that have this value in their environment."""
    return [process for process in psutil.process_iter() if has_variable(process, variable, value)]


def has_variable(process, variable, value):
    try:
        return process.environ().get(variable) == value
    except psutil.Error:
        return False


def command_lines():
    lines = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            lines.append(" ".join(process.cmdline()))
    return lines


def signal_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
