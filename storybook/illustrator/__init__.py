"""Image generation: the SQ-Adapter and the illustrators."""
