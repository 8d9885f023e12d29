"""Training on a Dask cluster: each worker takes a shard, and weights merge after each pass."""
