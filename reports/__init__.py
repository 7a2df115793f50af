"""Reference ranges, agreement statistics, plots, the HTML report and the dashboard."""
