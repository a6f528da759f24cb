"""Peers of harjax, and the scripts behind docs/performance.md."""
