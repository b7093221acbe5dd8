"""What is in the cache: keys, manifests, atomic publication, lookup and the leakage gate."""
