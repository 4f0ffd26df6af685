"""Self-contained HTML pages, drawn from the files in the output folder alone."""
