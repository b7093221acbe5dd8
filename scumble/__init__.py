"""Train image classifiers that work on domains they never saw."""
