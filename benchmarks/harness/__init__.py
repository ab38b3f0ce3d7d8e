"""The tools that every benchmark uses: timing, the table of results and the chart."""
