"""Every workload, by name."""

from benchmarks.workloads import (
    balancing,
    bootstraps,
    families,
    fits,
    inference,
    measures,
    practice,
    relr,
    scale,
)

WORKLOADS = {
    workload.name: workload
    for module in (
        bootstraps,
        fits,
        families,
        balancing,
        inference,
        relr,
        measures,
        practice,
        scale,
    )
    for workload in module.WORKLOADS
}
