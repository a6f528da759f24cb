"""Pictures and summaries."""
