"""Writes a coordinator's store of format 2, so that every later release can be tested on it.

    python tests/released/make_store_2.py BINARY

Runs 1 to 3 are those of version 0.1.0, migrated. Run 4 is a finished `check`, and run 5 is in
progress. No key is kept.
"""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from make import HERE, Release, pack


def main() -> None:
    out = HERE / "store-2"
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(HERE / "data", scratch, dirs_exist_ok=True)
        shutil.unpack_archive(HERE / "0.1.0/coordinator.tar.gz", scratch)
        release = Release(Path(sys.argv[1]).resolve(), Path(scratch))
        with release.serving("coordinator --store coordinator --listen 127.0.0.1:0"):
            time.sleep(5)
            for name, grant in [("a", "site"), ("b", "site"), ("c", "site"), ("ana", "user")]:
                token = release.run(
                    f"invite --identity coordinator/admin.identity --{grant} {name}"
                )
                release.run(f"join {token} --identity {name}.identity")
            with ExitStack() as workers:
                for site in "abc":
                    line = f"worker --identity {site}.identity --store {site} --data train"
                    workers.enter_context(release.serving(f"{line} --share features"))
                text = release.run("check study.toml --identity ana.identity")
            (out / "run-4-check.txt").write_text(text + "\n")
            release.run("submit study.toml --identity ana.identity --detach")
        pack(release.scratch / "coordinator", out / "coordinator.tar.gz")


if __name__ == "__main__":
    main()
