"""Data parallelism: the device mesh, the hosts of a job, and mapping a function over devices."""
