"""The `labelmill` command."""

import glob
import os
import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only set a flag, which nothing reads while the command runs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = sys.argv[1:]
    if os.name == "nt":
        # Its shells leave `*.csv` for the program to expand.
        words = [name for word in words for name in ("*" in word and sorted(glob.glob(word))) or [word]]
    sys.exit(_native.main(["labelmill", *words]))


if __name__ == "__main__":
    main()
