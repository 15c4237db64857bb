"""The program of a driver job: carry out the run or the batch that was submitted."""

import json
import sys
from pathlib import Path

from ..stages.batch import Batch
from ..stages.run import Run
from .console import as_command

if __name__ == "__main__":
    with as_command():
        request = json.loads(Path(sys.argv[1]).read_bytes())
        if "scans" in request:
            result = Batch.of(**request).call()
            print(*result.lines(), sep="\n")
            sys.exit(result.exit_status())
        Run.of(**request, recall=False).call()
        print("The labels are complete.")
