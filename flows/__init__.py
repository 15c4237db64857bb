"""All that is Prefect's: the flows, their artifacts, and the server."""
