"""Starts the program, relays what it says, and turns its failures into exceptions."""

from __future__ import annotations

import os
import re
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from ._display import Display

PathLike = str | os.PathLike[str]

INPUT_FAULT = 2
"""The program's exit status when the input is at fault."""


class Error(RuntimeError):
    """The program failed. The text is its own message."""


class InputError(Error, ValueError):
    """The workflow or the data is at fault. The text gives the place, the cause and the remedy."""


def binary() -> Path:
    """The program that `ORCHESTRATOR_BINARY` names, or else the one installed with this package."""
    chosen = os.environ.get("ORCHESTRATOR_BINARY")
    return Path(chosen) if chosen else _installed_binary()


@cache
def _installed_binary() -> Path:
    packages = Path(__file__).parent.parent
    if packages == Path(sysconfig.get_path("platlib")):
        return Path(sysconfig.get_path("scripts"), "orchestrator")
    # Asking pip's records takes longer than a small run, so it is left to unusual installations.
    from importlib.metadata import distributions

    for distribution in distributions(name="orchestrator"):
        for file in distribution.files or []:
            if file.name == "orchestrator":
                return Path(file.locate())
    raise Error("the program was not installed with this package; name it in ORCHESTRATOR_BINARY")


def flags(options: Mapping[str, object]) -> list[str]:
    """Keyword arguments as options: `True` is a switch, and a list repeats its option."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            values = value if isinstance(value, list | tuple) else [value]
            words += [f"{flag}={one}" for one in values]
    return words


def execute(
    command: str,
    operands: Sequence[PathLike],
    options: Mapping[str, object],
    *,
    stdin: str = "",
    progress: bool = True,
    reword: Callable[[str], str] = str,
) -> bytes:
    """Runs one command to its end, and returns its standard output."""
    words = [binary(), command, *flags(options), "--", *operands]
    display = Display(progress)
    error: list[str] = []
    remote_run = None
    # With files in place of pipes, only standard error has to be read while the program runs.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
        given.write(stdin.encode())
        given.seek(0)
        with subprocess.Popen(words, stdin=given, stdout=output, stderr=subprocess.PIPE) as child:
            try:
                for raw in child.stderr or []:
                    line = reword(raw.decode(errors="replace").rstrip("\n"))
                    if submitted := re.match(r"submitted as run (\d+)", line):
                        remote_run, line = submitted[1], submitted[0]
                    if error or line.startswith("error: "):
                        error.append(line)
                    else:
                        display.show(line)
                child.wait()
            except BaseException:
                # A notebook interrupts only its kernel, and a coordinator outlives its client.
                child.terminate()
                child.wait()
                if remote_run:
                    execute("cancel", [remote_run], {"identity": options["identity"]})
                raise
            finally:
                display.close()
        if child.returncode != 0:
            message = "\n".join(error).removeprefix("error: ")
            fault = InputError if child.returncode == INPUT_FAULT else Error
            raise fault(message or f"`orchestrator {command}` ended with status {child.returncode}")
        output.seek(0)
        return output.read()
