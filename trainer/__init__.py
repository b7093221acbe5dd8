"""Making and judging classifiers."""
