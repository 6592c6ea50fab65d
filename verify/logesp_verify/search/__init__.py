"""Search for the worst input. See docs/verification.md.

``recipes`` draws and changes the inputs, ``run`` climbs towards large errors with the help of ``steering``,
and ``render`` prints a failure as a test that calls `assert_holds`.
"""

from logesp_verify.search.assertion import assert_holds

__all__ = ["assert_holds"]
