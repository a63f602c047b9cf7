"""Starts the Storybook app, locally or on Hugging Face Spaces."""

from ui.launch import create_demo, main

demo = create_demo()

if __name__ == "__main__":
    main(demo)
