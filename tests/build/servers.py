"""Real Dask and S3 servers on loopback, for the tests and the benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx

KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_until(is_ready, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(OSError, httpx.TransportError):
            if is_ready():
                return
        time.sleep(0.2)
    raise TimeoutError("the server did not start")


@contextmanager
def running(command, folder):
    with (folder / "servers.log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def dask_cluster(folder, workers=2):
    """Its address, and its workers' and scheduler's processes. They have their own working folder."""
    dask, (port, status_port) = [sys.executable, "-m", "dask"], free_ports(2)
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    with ExitStack() as held:
        scheduler = [
            *dask,
            "scheduler",
            *local,
            "--port",
            port,
            "--dashboard-address",
            f"127.0.0.1:{status_port}",
        ]
        first = held.enter_context(running(scheduler, folder))
        worker = [
            *dask,
            "worker",
            address,
            *local,
            "--dashboard-address",
            "127.0.0.1:0",
            "--nthreads",
            1,
            "--no-nanny",
        ]
        processes = [
            held.enter_context(running([*worker, "--local-directory", folder], folder))
            for _ in range(workers)
        ]
        status = f"http://127.0.0.1:{status_port}/json/counts.json"
        wait_until(lambda: httpx.get(status, trust_env=False).json()["workers"] == workers)
        yield address, processes, first


@contextmanager
def s3_server(folder):
    """SeaweedFS with a bucket named `maps`. Gives the environment that reaches it."""
    credentials = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
    ]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with running([*command, *(f"-{name}={port}" for name, port in ports.items())], folder):
        filer, endpoint = (f"http://127.0.0.1:{ports[name]}" for name in ("filer.port", "s3.port"))
        wait_until(lambda: httpx.put(f"{filer}/buckets/maps/first", content=b"1", trust_env=False).is_success)
        wait_until(lambda: httpx.get(endpoint, trust_env=False).is_client_error)
        yield {**KEYS, "AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "NO_PROXY": "127.0.0.1"}
