import sys

from benchmarks.mutation.regions import main

sys.exit(main())
