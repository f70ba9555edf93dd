"""The Prefect deployments and the server that runs them."""
