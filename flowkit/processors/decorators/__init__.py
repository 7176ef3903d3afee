"""`@processor`, `@record_processor`, `@table_processor` and `@source`."""
