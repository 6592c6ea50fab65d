"""``asv continuous`` on the core subset, failing only on a regression that shows twice.

On a shared machine a whole spell of samples can be half as slow again, so one comparison may raise a
false alarm. It seldom raises the same one twice.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

#: asv marks a benchmark that got worse with +, and one that began to fail with !.
_WORSE = re.compile(r"^\| [+!] .*\| (\S+\(.*\)) *\|$", re.MULTILINE)


def verdict(compare: Callable[[], tuple[int, str]]) -> int:
    """The exit status, given a way to run one comparison and get its status and output."""
    suspects: set[str] | None = None
    for _ in range(2):
        status, output = compare()
        worse = set(_WORSE.findall(output))
        if not worse:  # All is well, or asv itself failed.
            return status
        if suspects is None:
            print("\nComparing again, to tell a regression from noise.", flush=True)
        suspects = worse if suspects is None else suspects & worse
    print("\n".join(["\nWorse both times:", *sorted(suspects)]) if suspects else "\nNothing was worse twice.")
    return 1 if suspects else 0


def _continuous(base: str, options: list[str]) -> tuple[int, str]:
    # The same configuration without torch, which is slow to install, and with results kept apart.
    config, results = Path(".asv.core.json"), ".asv/compare"
    text = re.sub(r'.*"torch".*\n', "", Path("asv.conf.json").read_text()).replace(".asv/results", results)
    commits = subprocess.check_output(["git", "rev-parse", base, "HEAD"], text=True).split()
    command = [sys.executable, "-m", "asv", "continuous", "--config", str(config), "--show-stderr"]
    command += [
        "--bench",
        "timings.Core|timings.Workloads|accuracy",
        "--factor",
        "1.3",
        "--interleave-rounds",
        *options,
        *commits,
    ]
    shutil.rmtree(results, ignore_errors=True)
    config.write_text(text)
    try:
        environment = os.environ | {"PIP_COMPILE": "false", "PYTHONUNBUFFERED": "1"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as asv:
            lines = []
            for line in asv.stdout or ():
                print(line, end="", flush=True)
                lines.append(line)
        return asv.returncode, "".join(lines)
    finally:
        config.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="the commit to compare HEAD with")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to asv")
    arguments = parser.parse_args()
    sys.exit(verdict(partial(_continuous, arguments.base, arguments.options)))
