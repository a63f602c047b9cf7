"""HTTP routes, middleware and per-visitor storage."""
