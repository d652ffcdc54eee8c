"""The bootstrap: schemes, results and intervals, shared by every model."""
