"""The public name of ``support.atomic``, for scripts that write a table for the report."""

from logesp_verify.support.atomic import write_atomically

__all__ = ["write_atomically"]
