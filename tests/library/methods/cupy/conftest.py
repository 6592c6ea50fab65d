# The emulator shadows CuPy, so only a process of its own may import it, or run the tests written for it.
collect_ignore = ["emulator"]
