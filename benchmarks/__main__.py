"""Times fit and predict beside the installed peers, and writes a table and JSON."""

import argparse
import re
import secrets
import sys
from dataclasses import replace
from pathlib import Path

from . import report
from .cases import cases
from .grid import sampled_cases
from .measure import compare


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, default=100_000, help="of the main generated set")
    parser.add_argument("--trees", type=int, help="in place of each ensemble's usual number")
    parser.add_argument("--data", type=Path, help="a folder of CSV tables to add")
    parser.add_argument("--sample", type=int, default=0, help="draw this many cases instead")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of that draw")
    parser.add_argument("--only", default="", help="a pattern for the names of cases")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="also fit in fresh processes")
    parser.add_argument("--output", type=Path, default=Path("results/benchmarks"))
    options = parser.parse_args(arguments)

    results = {}
    print(report.HEADER)
    fixed = [] if options.sample else cases(options.rows, options.data)
    if options.sample:
        print(f"--seed {options.seed} draws these cases again.", file=sys.stderr)
    for case in fixed or sampled_cases(options.sample, options.rows, options.seed):
        if options.trees and case.family not in ("DecisionTree", "KNeighbors"):
            case = replace(case, settings={**case.settings, "n_estimators": options.trees})
        if re.search(options.only, case.name):
            results[case.name] = compare(
                case, options.device, options.repeats, options.without, options.memory
            )
            print(report.table_rows(case.name, results[case.name]), flush=True)
            report.write(options.output, options.device, results)


if __name__ == "__main__":
    main()
