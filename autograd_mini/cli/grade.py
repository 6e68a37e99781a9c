"""Mark students' engines, written in micrograd's style. This runs the files, with your rights."""

import argparse
import csv
import io
import json
import math
import os
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TYPE_CHECKING

from autograd_mini import files

if TYPE_CHECKING:
    from autograd_mini.check import EngineReport
    from autograd_mini.check.grading.submissions import Submission

Marks = list[tuple[str, "EngineReport"]]
_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH[:CLASS]",
        help="a .py file, a notebook, or a folder in which each such file or subfolder is one "
        "submission",
    )
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="OPS",
        help="operations besides + and *, as in pow,tanh",
    )
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="write the table for a spreadsheet"
    )
    parser.add_argument("--pages", type=Path, metavar="DIR", help="write a page for each student")
    parser.add_argument("--json", action="store_true", help="print the reports as JSON")
    parser.add_argument(
        "--timeout",
        type=float,
        default=_SECONDS,
        metavar="SECONDS",
        help="stop an engine that spends this long on one program, or ten times as long in all "
        f"(default: {_SECONDS})",
    )
    parser.epilog = "The exit status is 0 if every engine passes, and 1 if one does not."


def run(options: argparse.Namespace) -> int:
    from autograd_mini.check.engines.requirements import Requirements
    from autograd_mini.check.grading.submissions import gather

    if not 0 < options.timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {options.timeout:g}")
    require = ",".join(options.require).split(",")
    Requirements.of(require)
    if options.csv and options.csv.suffix.lower() in (".py", ".ipynb"):
        raise ValueError(
            f"--csv would overwrite {options.csv}; name a table, as in --csv marks.csv"
        )
    submissions, strays = gather(options.paths)
    if options.csv and (options.csv.is_dir() or not options.csv.expanduser().parent.is_dir()):
        raise ValueError(f"--csv must name a file in a folder that exists, not {options.csv}")
    pages = options.pages and options.pages.expanduser()
    is_one_file = len(options.paths) == 1 and os.path.isfile(
        os.path.expanduser(options.paths[0].removesuffix(f":{submissions[0].engine}"))
    )
    submissions = [x for x in submissions if not (pages and x.path.resolve() == pages.resolve())]
    if pages:
        pages.mkdir(parents=True, exist_ok=True)
    marks = _marks(submissions, require, options.timeout)
    if options.json:
        rows = [{"submission": name, **report.to_dict()} for name, report in marks]
        print(json.dumps(rows[0] if is_one_file else rows, indent=2))
    else:
        print(marks[0][1] if is_one_file else _table(marks))
    if strays:
        print(f"Not graded, as they hold no code: {_line(', '.join(strays))}", file=sys.stderr)
    if options.csv:
        files.replace(options.csv, _spreadsheet(marks))
    if pages:
        _write_pages(marks, pages)
    return 0 if all(report for _, report in marks) else 1


def _marks(submissions: list["Submission"], require: list[str], seconds: float) -> Marks:
    from tqdm import tqdm

    from autograd_mini.check.grading.marking import mark

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        futures = [pool.submit(mark, each, require, seconds) for each in submissions]
        is_off = len(futures) == 1 or None  # With None, the bar shows only on a terminal.
        for _ in tqdm(as_completed(futures), "Grading", len(futures), leave=False, disable=is_off):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
    return [
        (_line(x.name), future.result()) for x, future in zip(submissions, futures, strict=True)
    ]


def _line(text: str) -> str:
    """Students' text, on one line, and with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else "?" for c in re.sub(r"\s*\n\s*", " ", text))


def _table(marks: Marks) -> str:
    rows = [("submission", "verdict", "summary")]
    rows += [(name, report.verdict, _line(report.summary)) for name, report in marks]
    width = max(len(row[0]) for row in rows)
    counts = Counter(report.verdict for _, report in marks)
    total = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    return "\n".join([*[f"{a:{width}}  {b:12}  {c}" for a, b, c in rows], "", total])


def _spreadsheet(marks: Marks) -> bytes:
    """Excel needs the byte-order mark for accents, and an apostrophe to keep =x.py as text."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["submission", "verdict", "summary", "mistakes"])
    for name, report in marks:
        mistakes = "; ".join(f"{x.op or 'engine'}: {x.mistake}" for x in report.failures)
        cells = map(_line, (name, report.verdict, report.summary, mistakes))
        writer.writerow(["'" * cell.lstrip().startswith((*"=+-@",)) + cell for cell in cells])
    return text.getvalue().encode("utf-8-sig")


def _write_pages(marks: Marks, folder: Path) -> None:
    taken, stems = Counter[str](), Counter(Path(name).stem.casefold() for name, _ in marks)
    for name, report in marks:
        is_alone = stems[Path(name).stem.casefold()] == 1  # Or else ana.py.html and ana.ipynb.html.
        stem = re.sub(r"\.(py|ipynb)$|^[./]+" if is_alone else r"^[./]+", "", name)
        stem = re.sub(r'[<>:"/\\|?*]', "_", stem)[-100:]
        taken[stem.casefold()] += 1
        repeat = taken[stem.casefold()]
        report.explain(folder / f"{stem}{f' ({repeat})' * (repeat > 1)}.html")
