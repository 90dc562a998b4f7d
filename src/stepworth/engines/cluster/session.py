"""Starts a private Ray cluster on this machine, or joins the user's."""

import logging
import os
import secrets
from pathlib import Path
from unittest.mock import patch

import stepworth
from stepworth.core.errors import InputError, needs_extra
from stepworth.engines.config import RayParams

_OBJECT_STORE_BYTES = 256 << 20  # only requests and replies pass through it; the default is 30% of memory


def connect(params: RayParams) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if params.address is None:
        # Despite its name, this keeps every port on the loopback interface on any system. Read at import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # or Ray writes one to the home folder
    with needs_extra("ray"):
        import ray

    if params.address is None:
        # With the dashboard and usage statistics both off, Ray still starts the dashboard's process, and
        # that asks three clouds' metadata services where it is running. No setting prevents it.
        with patch("ray._private.services.start_api_server", return_value=("", None)):
            ray.init(
                address="local",
                num_cpus=params.workers * params.cpus,
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
            )
        return
    try:
        code = {"py_modules": [str(Path(stepworth.__file__).parent)], "excludes": ["__pycache__"]}
        ray.init(address=params.address, runtime_env=code, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(
            f"could not join the Ray cluster at {params.address}: {error}\n"
            "Check `ray.address`, and that the cluster runs the same Python and Ray as this stage."
        ) from None
