"""How a command ends. Status 1 is kept for a check that failed."""

import os
import sys
import traceback
from collections.abc import Callable

from logesp_verify.support.usage import UsageError

BAD_USAGE = 2
#: EX_SOFTWARE of sysexits.h.
INTERNAL_ERROR = 70
# What a shell reports for a process ended by SIGINT and by SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


def exit_status(command: Callable[[], int]) -> int:
    """Run the command, and turn whatever it raises into a message and a status."""
    try:
        status = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("logesp: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on exit
        return PIPE_CLOSED
    except (UsageError, OSError, MemoryError) as error:
        print(f"logesp: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return BAD_USAGE
    except Exception:
        traceback.print_exc()
        print("logesp: internal error: this is a fault in logesp, and no check failed", file=sys.stderr)
        return INTERNAL_ERROR
    return status
