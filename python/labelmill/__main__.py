"""The `labelmill` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only set a flag, which nothing reads while the command runs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["labelmill", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
