"""The library's methods, the baselines and users' functions, each as a ``Candidate``."""
