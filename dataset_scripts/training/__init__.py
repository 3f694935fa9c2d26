"""Endless VocalGrad examples, made on the fly from any speech."""
