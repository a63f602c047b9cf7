"""Text generation: prompts, book generation, and the local and server engines."""
