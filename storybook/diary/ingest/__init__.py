"""Photo discovery, dating and import."""
