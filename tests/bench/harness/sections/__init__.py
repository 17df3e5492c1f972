"""One module for each part of the report. Each has `run(bench)`, which prints Markdown."""
