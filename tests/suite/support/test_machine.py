import shutil
import subprocess

import pytest

from logesp_verify.support.machine import checkout_commit


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_changed_code_marks_the_commit_and_a_rewritten_report_does_not(tmp_path):
    def git(command):
        settings = "-c user.name=test -c user.email=test@example.org -c commit.gpgsign=false"
        return subprocess.check_output(f"git {settings} {command}".split(), cwd=tmp_path, text=True)

    (tmp_path / "reports").mkdir()
    code, report = tmp_path / "kernel.py", tmp_path / "reports/verify.json"
    code.write_text("old")
    report.write_text("old")
    for command in ("init", "add .", "commit -m first"):
        git(command)
    head = git("rev-parse HEAD")[:12]

    report.write_text("newer")
    assert checkout_commit(tmp_path) == head
    code.write_text("newer")
    assert checkout_commit(tmp_path) == f"{head}-dirty"
