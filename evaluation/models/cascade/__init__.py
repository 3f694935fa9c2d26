"""``cascade:ASR+LLM``: a speech recogniser, and then a text model."""
