"""One loader per dataset. `load_records(source)` yields Record and SkippedRecord values."""
