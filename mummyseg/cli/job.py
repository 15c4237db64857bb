"""The program of a driver job: carry out the run that `submit` saved."""

import json
import sys
from pathlib import Path

from ..stages.run import Run
from .console import as_command

if __name__ == "__main__":
    with as_command():
        Run.of(**json.loads(Path(sys.argv[1]).read_bytes()), recall=False).call()
        print("The labels are complete.")
