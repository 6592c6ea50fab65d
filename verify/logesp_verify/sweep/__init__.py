"""``logesp verify``: run the plan, sum the verdicts up in a document, and render it."""
