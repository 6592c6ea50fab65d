"""Run the experiment in the package of this name."""

import sys

from label_noise import main

if __name__ == "__main__":
    main(sys.argv[1:])
