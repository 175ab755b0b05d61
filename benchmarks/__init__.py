"""Measures ebbtide's own overhead. See docs/performance.md."""
