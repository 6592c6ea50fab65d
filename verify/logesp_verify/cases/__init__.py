"""What is put to a candidate: families of scores, plans, workloads and samples of users' files."""
