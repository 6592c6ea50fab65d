"""The asv plugin that ``logesp track`` names. Importing the environment is what offers it to asv."""

from typing import Any

from asv.plugins.git import Git

from logesp_verify.gate.environment import Borrowed

__all__ = ["Borrowed", "setup"]


def setup() -> None:
    """A configuration may name a branch that has since been renamed. asv then follows HEAD."""
    configured_name = Git.get_branch_name

    def branch_name(repo: Any, branch: str | None = None) -> str:
        name: str = configured_name(repo, branch)
        return (
            name if repo._run_git(["rev-parse", "-q", "--verify", name], valid_return_codes=None) else "HEAD"
        )

    Git.get_branch_name = branch_name
