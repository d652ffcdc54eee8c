"""Every workload, by name."""

from benchmarks.workloads import bootstraps, fits, measures, others, scale

WORKLOADS = {
    workload.name: workload
    for module in (bootstraps, fits, others, measures, scale)
    for workload in module.WORKLOADS
}
