"""The program of a driver job: carry out the request that `submit` saved."""

import sys
from pathlib import Path

from mummyseg.flows.request import Request

from ..driver.running import execute
from .console import as_command

if __name__ == "__main__":
    with as_command():
        execute(Request.model_validate_json(Path(sys.argv[1]).read_bytes()), always_as_flow=True)
        print("The labels are complete.")
