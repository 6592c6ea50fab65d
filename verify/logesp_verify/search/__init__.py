"""Search for the worst input with hypothesis. See docs/verification.md.

``strategies`` draws a trial, ``run`` steers towards large errors, and
``render`` prints it as a test that calls `assert_holds`.
"""

from logesp_verify.search.assertion import assert_holds

__all__ = ["assert_holds"]
