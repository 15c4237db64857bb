"""Offer the pipeline as a deployment on your Prefect server, so that runs can be started from its UI.

PREFECT_API_URL=http://127.0.0.1:4200/api python deploy/serve.py
"""

from mummyseg.flows.pipeline import pipeline

if __name__ == "__main__":
    # One run at a time, since each takes every core.
    pipeline.serve(name="local", limit=1)
