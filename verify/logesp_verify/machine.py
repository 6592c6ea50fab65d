"""The public name of ``support.machine``, for scripts that write a table for the report."""

from logesp_verify.support.machine import describe

__all__ = ["describe"]
