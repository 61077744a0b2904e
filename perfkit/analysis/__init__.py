"""Pure functions of records: metrics, findings, comparison and frames."""
