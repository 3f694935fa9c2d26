"""What a Space runs. Its owner's variables choose the model and the data."""

import os
from pathlib import Path

from vocaleval.space.server import Settings, serve

if __name__ == "__main__":
    serve(
        Settings(
            runs=sorted(Path(__file__).parent.glob("runs/*/")),
            model=os.environ.get("VOCALEVAL_APP_MODEL") or "baseline:acoustic",
            data=os.environ.get("VOCALEVAL_APP_DATA") or None,
        )
    )
