"""Offer each command that does work as a deployment, so that runs can be started and retried from the Prefect UI.

`mummyseg ui` does this for its own server. For another, set PREFECT_API_URL and run `python -m mummyseg.deploy.serve`.
"""

from mummyseg.flows.pipeline import flow_for  # type: ignore[import-not-found, import-untyped, unused-ignore]
from prefect import serve
from prefect.types.entrypoint import EntrypointType

from mummyseg import COMMANDS
from mummyseg.driver.command import command_named
from mummyseg.driver.staged import StagedCommand

if __name__ == "__main__":
    names = [name for name in COMMANDS if issubclass(command_named(name), StagedCommand) and name != "submit"]
    # One run at a time, since each may take every core.
    serve(*(flow_for(name).to_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH) for name in names), limit=1)
