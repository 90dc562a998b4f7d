"""Starts a stage's process, in its container or on the host, and makes sure that it ends."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from stepworth.archive.images.engine import NoContainers, container_engine, has_engine, last_complaint
from stepworth.archive.images.image import Image, ensure_image
from stepworth.archive.runner.workspace import Mount, Workspace
from stepworth.core.errors import InputError
from stepworth.core.folder import main_checkout
from stepworth.core.stage import GRACE_SECONDS, SECRETS_VARIABLE

RUNTIME_VARIABLE = "STEPWORTH_RUNTIME"
DEVICE_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
HOST_VARIABLES = ("PATH", "HOME", "USER", "LANG", "TMPDIR", "TERM", "LD_LIBRARY_PATH", "SSL_CERT_FILE")
INTERRUPTED = 130
DRIVER_FINDER = Mount(Path(__file__).with_name("driver.py"), Path("/stepworth-driver.py"))
CONFINED = (
    *("--rm", "--init", "--read-only", "--tmpfs", "/tmp:exec,mode=1777"),
    # Root in a container needs no privilege but that of reading the caller's files as root does outside.
    *("--cap-drop", "ALL", "--cap-add", "DAC_OVERRIDE", "--security-opt", "no-new-privileges"),
)


@dataclass
class Needs:
    """What a stage is given beyond its workspace."""

    variables: dict[str, str] = field(default_factory=dict)
    # Names of variables. Their values are in no command line, and not in what `docker inspect` shows.
    secrets: list[str] = field(default_factory=list)
    mounts: list[Mount] = field(default_factory=list)
    network: bool = False
    gpu: bool = False
    docker: bool = False


def requested_runtime() -> str:
    choice = os.environ.get(RUNTIME_VARIABLE) or "auto"
    if choice not in ("auto", "docker", "host"):
        raise InputError(f"{RUNTIME_VARIABLE} is {choice!r}. Use docker, host or auto.")
    return choice


def use_docker() -> bool:
    return requested_runtime() != "host" and has_engine()


def stage_image(name: str, folder: Path, study: Path) -> Image | None:
    """The image to run a stage in. Where containers cannot work, one line says why, and the stage gets none."""
    reason = f"{RUNTIME_VARIABLE}=host"
    if requested_runtime() != "host":
        try:
            return working_image(folder, study)
        except NoContainers as error:
            reason = str(error)
        if requested_runtime() == "docker":
            raise InputError(f"{RUNTIME_VARIABLE}=docker, but {reason}. Mend that, or unset it.")
    print(f"{name} runs on the host, from the {folder.name} image's lock: {reason}.", file=sys.stderr)
    return None


def working_image(folder: Path, study: Path) -> Image:
    """An engine can answer and still be of no use: it may be remote, or not share this folder. Tried once a study."""
    engine, home, image = container_engine(), main_checkout(study), ensure_image(folder)
    passed, setting = home / ".stepworth/engine", f"{engine} {os.environ.get('DOCKER_HOST')} {os.getuid()} {home}\n"
    if passed.is_file() and passed.read_text() == setting:
        return image
    passed.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=passed.parent, prefix="stage-") as scratch:
        mount = _mount_option(Mount(Path(scratch), Path("/shared"), writable=True))
        write = ["python", "-S", "-c", "open('/shared/written', 'x')"]
        done = engine.call(
            "run", *CONFINED, *engine.run_options(), "--network", "none", mount, image.id, *write, check=False
        )
        if not (written := Path(scratch, "written")).exists():
            cause = last_complaint(done.stderr) if done.returncode else "what it wrote did not arrive"
            raise NoContainers(f"a {engine.program} container cannot work in this folder ({cause})")
        written.write_text(setting)
        written.replace(passed)
    return image


def run_in_container(space: Workspace, needs: Needs, image: Image) -> int:
    engine, name = container_engine(), f"stepworth-{uuid.uuid4().hex}"
    mounts = [Mount(space.scratch, space.base, writable=True), *space.mounts, *needs.mounts]
    command = [engine.program, "run", *CONFINED, *engine.run_options(gpu=needs.gpu), "--interactive", "--name", name]
    command += ["--network", "host" if needs.network else "none", "--shm-size", "2g"]
    command += ["--workdir", str(space.stage.study)]
    if needs.docker:
        socket = engine.socket()
        command += [] if engine.rootless else ["--group-add", str(socket.stat().st_gid)]
        mounts.append(Mount(socket, Path("/var/run/docker.sock"), writable=True))
    start = ["python", "-P", "-m", "stepworth.core.stage", *space.stage.command]
    if needs.gpu:
        mounts.append(DRIVER_FINDER)
        start = ["python", "-I", "-S", str(DRIVER_FINDER.target), *start]
    for mount in dict.fromkeys(mounts):
        # Docker would create a missing mount point as root, and the caller could not remove it.
        if mount.target.is_relative_to(space.base):
            point = space.inside(mount.target)
            (point if mount.source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
            point.touch()
        command.append(_mount_option(mount))
    variables = {"HOME": "/tmp", "USER": "stepworth", SECRETS_VARIABLE: "1", **_variables(space.package, needs)}
    command += [f"--env={key}={value}" for key, value in variables.items()]
    keys = {key: os.environ[key] for key in needs.secrets if key in os.environ}
    exit_code = _supervise([*command, image.id, *start], first_line=f"{json.dumps(keys)}\n")
    if exit_code == INTERRUPTED:
        engine.call("rm", "--force", name, check=False)
    return exit_code


def _mount_option(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    fields += [] if mount.writable else ["readonly"]
    return "--mount=" + ",".join('"{}"'.format(field.replace('"', '""')) for field in fields)


def run_on_host(space: Workspace, needs: Needs, python: Path) -> int:
    for mount in sorted(space.mounts, key=lambda mount: mount.target):
        link = space.inside(mount.target)
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(mount.source)
    inherited = {key: os.environ[key] for key in (*HOST_VARIABLES, *needs.secrets) if key in os.environ}
    command = [str(python), "-P", "-m", "stepworth.core.stage", *space.stage.command]
    return _supervise(command, space.inside(space.stage.study), inherited | _variables(space.package, needs))


def _variables(package: Path, needs: Needs) -> dict[str, str]:
    devices = {key: os.environ[key] for key in DEVICE_VARIABLES if key in os.environ}
    fixed = {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "HF_HUB_OFFLINE": "1"}
    return {"PYTHONPATH": str(package.parent), **fixed, **devices, **needs.variables}


def _supervise(
    command: list[str], folder: Path | None = None, variables: dict[str, str] | None = None, first_line: str = ""
) -> int:
    """The stage stops when its standard input closes, which happens even if this process is killed.

    DVC does not pass SIGTERM on, so the stage is also stopped when the process that started it is gone.
    """
    caller = psutil.Process().parent()
    if caller and "-c" in caller.cmdline():
        caller = caller.parent() or caller
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    child = subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder, env=variables, start_new_session=True)
    assert child.stdin
    with suppress(BrokenPipeError):
        os.write(child.stdin.fileno(), first_line.encode())
    # With a timeout of its own, `child.wait` would poll, and see the end up to 50 ms late.
    waiting = threading.Thread(target=child.wait, daemon=True)
    with suppress(KeyboardInterrupt, psutil.NoSuchProcess):
        waiting.start()
        while caller is None or caller.status() != psutil.STATUS_ZOMBIE:
            waiting.join(0.5)
            if child.returncode is not None:
                return child.returncode
    for interrupt in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interrupt, signal.SIG_IGN)
    print("Stopping the stage.", file=sys.stderr)
    with suppress(subprocess.TimeoutExpired):
        child.communicate(timeout=GRACE_SECONDS + 2)
    child.kill()
    return INTERRUPTED
