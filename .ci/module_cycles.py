"""Fails if the top-level modules of a crate import each other in a circle. Tests may."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

PATH = r"(\{(?:[^{}]|\{[^{}]*\})*\}|\w+)"
"""What follows `crate::`: one name, or a list in braces."""


def imports(source: Path) -> dict[str, set[str]]:
    """For each top-level module of the crate whose sources are in `source`, those that it uses."""
    root = next(filter(Path.exists, [source / "lib.rs", source / "main.rs"])).read_text()
    used: dict[str, set[str]] = {name: set() for name in re.findall(r"mod (\w+);", root)}
    home = {name: name for name in used}
    for module, names in re.findall(r"use (\w+)::([^;]*);", root):
        if module in used:
            home = dict.fromkeys(re.findall(r"\w+", names), module) | home
    for file in source.rglob("*.rs"):
        module, *below = file.relative_to(source).with_suffix("").parts
        if module not in used or "tests" in (module, *below):
            continue
        code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", re.sub(r"//.*", "", file.read_text()))[0]
        starts = "crate|super" if below in ([], ["mod"]) else "crate"
        for path in re.findall(rf"\b(?:{starts})::{PATH}", code):
            names = re.findall(r"(?:^|[{,]\s*)(\w+)", re.sub(r"::\{[^{}]*\}", "", path))
            used[module] |= {home[name] for name in names if name in home} - {module}
    return used


def main() -> None:
    for source in sorted(Path(__file__).parent.parent.glob("crates/*/src")):
        try:
            TopologicalSorter(imports(source)).prepare()
        except CycleError as error:
            circle = " -> ".join(reversed(error.args[1]))
            sys.exit(f"{source}: {circle}; move what they share into a module of its own")


if __name__ == "__main__":
    main()
