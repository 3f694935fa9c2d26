"""Entry point for ``python -m vocaleval`` and ``accelerate launch -m vocaleval``."""

from vocaleval.evaluation.cli import main

if __name__ == "__main__":
    main()
