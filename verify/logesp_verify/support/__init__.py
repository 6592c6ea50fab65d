"""What every layer may use: timing, JSON documents, formatting, atomic writes and the machine."""
