"""Request handlers for each screen and panel."""
