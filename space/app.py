"""What a Space runs. Its owner's variables choose the model and the data."""

import os
from pathlib import Path

from vocaleval._keywords import command_line
from vocaleval.evaluation.publishing.showcase import read_panels
from vocaleval.space.server import AppSettings, serve

if __name__ == "__main__":
    with command_line():  # As under `vocaleval app`, messages name flags and not keywords.
        serve(
            AppSettings(
                model=os.environ.get("VOCALEVAL_APP_MODEL") or "baseline:acoustic",
                data=os.environ.get("VOCALEVAL_APP_DATA") or None,
                panels=read_panels(Path(__file__).parent),
            )
        )
