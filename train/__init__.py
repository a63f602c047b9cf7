"""Data, training and evaluation for the StoryLLaVA and LLaMS papers."""
