"""The Gradio app, which runs on this machine or as a Space."""
