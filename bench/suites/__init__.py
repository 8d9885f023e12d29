"""Each module here has ``workloads(setting)``, which yields what to time."""
