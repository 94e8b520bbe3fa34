"""Runs workflows of awkward shapes, loads each report in Chromium, and prints its size and cost.

A report fails if it logs or requests anything, holds a script, cuts text off, has a figure that is
not well-formed SVG, exceeds 10 MB, or prints on more than eight pages with its supplement folded.
"""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from chromium import Chromium

HOSTILE = ["<script>alert(1)</script>", "=1+1", "../x", '"><img src=x>', "a&b"]

MOST_PAGES = 8

FAULTS = """(() => {
  document.querySelectorAll("details").forEach(part => { part.open = true; });
  const faults = [...document.querySelectorAll("script, img")].map(e => `holds <${e.tagName}>`);
  for (const text of document.querySelectorAll("svg text")) {
    const [own, figure] = [text, text.ownerSVGElement].map(e => e.getBoundingClientRect());
    const over = Math.max(figure.left - own.left, own.right - figure.right,
                          figure.top - own.top, own.bottom - figure.bottom);
    if (text.textContent && over > 2) faults.push(`cuts off "${text.textContent}"`);
  }
  for (const table of document.querySelectorAll(".table")) {
    if (table.scrollWidth > table.clientWidth) faults.push(`too wide: ${table.innerText.slice(0, 60)}`);
  }
  return faults;
})()"""

WORKFLOW = """
name = {name}
description = "Synthetic data."
seed = 1
cohort = {{ table = "people.csv", id = "id", site = "site", label = "group", case = "patient", control = "control" }}
statistics = {{ confounds = ["age", "sex"], clinical = "symptoms", subgroups = "sex" }}
modality.features = {{ kind = "table", path = "features.csv" }}
effects.features = {{ modality = "features", covariates = ["age", "sex"], permutations = 100 }}
"""

MODEL = """
[model.{name}]
modality = "features"
learner = {{ kind = "ridge", alpha = {penalty} }}
"""


def write_study(
    folder: Path,
    sites: list[str],
    people: int,
    models: dict[str, str],
    schemes: list[str],
) -> None:
    """`models` gives each model's penalty, as the workflow spells it."""
    rng = random.Random(1)
    cohort: list[list[object]] = [["id", "site", "group", "age", "sex", "symptoms"]]
    features: list[list[object]] = [["id", *(f"<b>{n}" for n in range(100))]]
    for person in range(people):
        site, turn = person % len(sites), person // len(sites)
        group = HOSTILE[0] if turn % 13 == 12 else ["control", "patient"][turn % 2]
        illness = (group != "control") + rng.gauss(0, 0.8)
        facts = [rng.randint(18, 60), rng.choice("FM"), illness + rng.gauss(0, 1)]
        cohort.append([f"={person}+1", sites[site], group, *facts])
        values = (rng.gauss(site % 3 / 4 + illness * (n < 8), 1.5) for n in range(100))
        features.append([f"={person}+1", *(round(value, 3) for value in values)])
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in [("people.csv", cohort), ("features.csv", features)]:
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    blocks = [WORKFLOW.format(name=json.dumps(sites[0]))]
    for name, penalty in models.items():
        blocks.append(MODEL.format(name=json.dumps(name), penalty=penalty))
    for scheme in schemes:
        permutations = 20 * (people < 600)
        blocks.append(
            f'[evaluation.{scheme}]\nscheme = "{scheme}"\ninner_folds = 2\n{permutations = }\n'
        )
    (folder / "workflow.toml").write_text("".join(blocks))


def commands(root: Path) -> dict[str, list[str]]:
    across = ["leave-one-site-out", "transfer"]
    thirty = [f"Hospital {number + 1:02}" for number in range(30)]
    fifty = {"sweep": f"{{ each = {list(range(200, 10001, 200))} }}"}
    hostile = {name: str(2 + index) for index, name in enumerate(HOSTILE)}
    write_study(root / "one-site", ["Hospital"], 60, {"only": "5"}, ["within-site"])
    write_study(root / "hostile-names", HOSTILE, 150, hostile, across)
    write_study(root / "30-sites", thirty, 600, {"loose": "10", "tight": "1000"}, across)
    write_study(root / "50-models", thirty[:4], 1000, fifty, across[:1])
    submit = ["submit", "workflow.toml", "--out", "results", "--store", "store"]
    found = {folder.name: submit for folder in sorted(root.glob("*-*"))}
    (root / "demo").mkdir(exist_ok=True)
    return found | {"demo": ["demo", "--dir", "."]}


def faults_of(browser: Chromium, results: Path) -> list[str]:
    report = results / "report.html"
    faults = browser.load(report)
    pages = len(re.findall(rb"/Type\s*/Page\b", browser.pdf()))
    if not 0 < pages <= MOST_PAGES:
        faults.append(f"prints on {pages} pages")
    faults += browser.evaluate(FAULTS)
    figures = list(results.glob("figures/*.svg"))
    for figure in figures:
        ElementTree.parse(figure)
    if not 0 < len(figures) == browser.evaluate("document.querySelectorAll('svg').length"):
        faults.append("its figures are not the files in figures/")
    if report.stat().st_size > 10e6:
        faults.append("exceeds 10 MB")
    return faults


def check(binary: Path, root: Path, browser: Chromium, keep: bool) -> list[str]:
    control = root / "control.html"
    control.write_text("<img src='absent.png'><script>console.error(1)</script>")
    noticed = {fault.split()[0] for fault in browser.load(control)}
    assert noticed == {"requested", "logged"}, "the check itself is blind"

    faults = []
    print("| study | report.html (MB) | run (s) | report (s) |\n|---|---|---|---|")
    for name, arguments in commands(root).items():
        start = time.monotonic()
        subprocess.run([binary, *arguments], cwd=root / name, check=True, stdout=subprocess.DEVNULL)
        elapsed = time.monotonic() - start
        results = root / name / "results"
        # The report is begun once the other files have been written.
        report = (results / "report.html").stat()
        writing = report.st_mtime - (results / "summary.tsv").stat().st_mtime
        print(f"| {name} | {report.st_size / 1e6:.2f} | {elapsed:.2f} | {writing:.2f} |")
        faults += [f"{name}: {fault}" for fault in faults_of(browser, results)]
        if keep:
            (root / name / "first-page.png").write_bytes(browser.screenshot(0, 1000))
            (root / name / "report.pdf").write_bytes(browser.pdf())
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the reports and their pictures")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        root = (arguments.keep or Path(scratch) / "studies").resolve()
        root.mkdir(parents=True)
        browser = Chromium(Path(scratch) / "profile")
        try:
            faults = check(arguments.binary.resolve(), root, browser, bool(arguments.keep))
        finally:
            browser.close()
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
