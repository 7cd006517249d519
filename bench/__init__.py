"""Side-by-side benchmarks. See docs/performance.md."""
