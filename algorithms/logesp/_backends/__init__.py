"""One file or folder an array library."""
