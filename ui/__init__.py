"""The Gradio app: browser screens, the remote API and their server."""
