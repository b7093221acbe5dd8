"""scumble timed beside plain baselines. Run `make bench`."""
