"""What the operator's environment decides. No parameter of a run can change it."""

import os
from importlib.util import find_spec

from ralfit.errors import InputError

FLOW_NAME = "ralfit"
REPORTS = "/reports/"  # where `ralfit serve` has each run's report, under its id


def ray_address() -> str | None:
    address = os.environ.get("RALFIT_RAY_ADDRESS") or None
    if address and not find_spec("prefect_ray"):
        raise InputError("RALFIT_RAY_ADDRESS needs prefect-ray: install ralfit with its `ray` extra")
    if address == "local":
        raise InputError("RALFIT_RAY_ADDRESS must name a running cluster; start one with `ray start --head`")
    return address
