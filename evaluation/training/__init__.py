"""What a training loop needs of the evaluation: its very prompts, and its scores."""
