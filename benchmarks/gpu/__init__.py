"""Everything to run on a GPU host, in parts that each save as they go. It needs no network."""
