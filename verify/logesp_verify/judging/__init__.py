"""From a candidate's answer and the exact one to errors, and from those to a verdict."""
