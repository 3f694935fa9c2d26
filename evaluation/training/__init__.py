"""Training with the evaluation's very prompts: in a user's loop, or one adapter by a recipe."""
