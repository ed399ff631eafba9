"""Run the manual's examples, and write their results into its pages and labs.

A page is plain Markdown. Its ``python`` blocks run in order, as the cells of a notebook do, and
what each prints, returns or draws is written below it. An error or a warning is a failure.
Comments, which no reader sees, mark the rest:

    <!-- not run -->                 on the line before a block that is only shown
    <!-- output: folded -->          in place of <!-- output -->, for a long result
    <!-- table: NAME -->             filled from _tables/NAME.md, up to <!-- end -->
    <!-- api: NAME NAME ... -->      filled from those docstrings, up to <!-- end -->

A result that agrees with the one shown is left alone, so that a commit holds only real changes.
"""

import argparse
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from _refresh.labs import plan_lab
from _refresh.pages import plan_page

DOCS = Path(__file__).resolve().parent


def refresh(path: Path, check: bool = False, force: bool = False) -> tuple[bool, str]:
    """Bring one page or lab up to date, or only check it. Gives success, and what to report."""
    try:
        plan = (plan_lab if path.suffix == ".ipynb" else plan_page)(path, force)
    except Exception:
        return False, f"failed\n{traceback.format_exc()}"
    if not plan.files:
        return True, "up to date"
    if check:
        return False, "\n".join(["out of date; run python docs/refresh.py", *plan.differences])
    plan.write()
    return True, "rewritten"


def main() -> None:
    """Refresh or check the pages named on the command line, or all of them."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", type=Path, help="pages and labs (default: all)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    mode.add_argument("--force", action="store_true", help="rewrite all, as after a new plot style")
    parser.add_argument("--jobs", type=int, default=1, help="pages to run at once (default: 1)")
    options = parser.parse_args()
    for page in options.pages:
        if page.suffix not in (".md", ".ipynb") or not page.is_file():
            parser.error(f"{page} is not a Markdown page or a notebook")
    # The labs are slowest, so they start first.
    pages = options.pages or [*sorted(DOCS.glob("labs/*.ipynb")), *sorted(DOCS.glob("*.md"))]

    failed = False
    task = partial(refresh, check=options.check, force=options.force)
    # A process for each page, so that none relies on what another defined.
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        for page, (good, report) in zip(pages, pool.map(task, pages), strict=True):
            print(f"{os.path.relpath(page)}: {report}", flush=True)
            failed |= not good
    sys.exit(failed)


if __name__ == "__main__":
    main()
