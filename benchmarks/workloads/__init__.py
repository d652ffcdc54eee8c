"""Every workload, by name."""

from benchmarks.workloads import bootstraps

WORKLOADS = {workload.name: workload for module in (bootstraps,) for workload in module.WORKLOADS}
