"""Measures ebbtide's own overhead. See docs/reference/performance.md."""
