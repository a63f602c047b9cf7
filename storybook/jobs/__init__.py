"""Job execution: events, cancellation and scheduling."""
