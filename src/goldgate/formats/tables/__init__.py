"""CSV, TSV and workbooks."""
