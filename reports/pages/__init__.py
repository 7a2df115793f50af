"""The report and the comparison, as HTML with figures."""
