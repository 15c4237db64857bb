"""Offer the pipeline as a deployment, so that runs can be started and retried from the Prefect UI.

`mummyseg ui` does this for its own server. For another, set PREFECT_API_URL and run `python -m mummyseg.deploy.serve`.
"""

from mummyseg.flows.pipeline import pipeline  # type: ignore[import-not-found, import-untyped, unused-ignore]
from prefect.types.entrypoint import EntrypointType

if __name__ == "__main__":
    # One run at a time, since each may take every core.
    pipeline.serve(name="run", limit=1, entrypoint_type=EntrypointType.MODULE_PATH)
