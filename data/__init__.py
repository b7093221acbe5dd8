"""Getting pixels and labels: layouts, splits, the image decoder and shards."""
