"""The public name of the documents' format number, for scripts that write a table for the report."""

from logesp_verify.support.documents import FORMAT

__all__ = ["FORMAT"]
