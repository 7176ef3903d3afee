"""SQL over records, through DuckDB."""
