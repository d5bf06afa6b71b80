"""mapprep beside the simulator: its flight loop on that one's clock, or the real command in real time."""

import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2

from benchmarks.firmware.world import CAMERA, Pose, World
from mapprep import open_navigator
from mapprep.onboard.flight.loop import Flight
from mapprep.onboard.flight.output import TICK_S
from mapprep.onboard.flight.settings import FlightSettings

LATENCY_S = 0.16  # on the simulator's clock, this also stands for the time that a frame takes


class SecondCore(Executor):
    """Each search's result is held back, on the simulator's clock, for the processor time that it took."""

    def __init__(self) -> None:
        self._now_s = self._free_s = 0.0
        self._done: list[tuple[float, Future[Any], Any]] = []

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future, started_s = Future[Any](), time.process_time()
        future.set_running_or_notify_cancel()
        result = work(*arguments, **named)
        self._free_s = max(self._free_s, self._now_s) + time.process_time() - started_s
        self._done.append((self._free_s, future, result))
        return future

    def run_to(self, now_s: float) -> None:
        self._now_s = now_s
        while self._done and self._done[0][0] <= now_s:
            _, future, result = self._done.pop(0)
            future.set_result(result)


class InStep:
    pauses_simulator = True

    def __init__(self, world: World, port: int, folder: Path, fps: float) -> None:
        self._world, self._now_s, self._ticked_s, self._stack = world, 0.0, 0.0, ExitStack()
        navigator = self._stack.enter_context(open_navigator(world.map_path, camera=CAMERA, live=True))
        navigator.searcher = self._second_core = SecondCore()
        settings = FlightSettings(
            "-", f"udpin:127.0.0.1:{port}", folder, send=True, latency_s=0, most_fps=fps
        )
        self.flight = Flight(navigator, settings, clock=lambda: self._now_s)
        self.flight.link.poll(0)

    def step(self, now_s: float, exposure: Pose | None) -> None:
        self._now_s = now_s
        self._second_core.run_to(now_s)
        while self.flight.link.poll(0):
            pass
        if exposure:
            self.flight.feed.put(self._world.picture(exposure), exposure.time_s)
        if shot := self.flight.feed.take(0):
            self.flight.process(shot)
        if now_s - self._ticked_s > TICK_S - 0.03:
            self._ticked_s = now_s
            self.flight.tick()

    def die(self) -> None:
        self.flight.link.close()

    def close(self) -> None:
        self.flight.close()
        self._stack.close()


class InRealTime:
    """The frames go through a pipe, as motion JPEG."""

    pauses_simulator = False

    def __init__(self, world: World, port: int, folder: Path, fps: float) -> None:
        self._world = world
        # A frame of motion JPEG is known to have ended only when the next begins.
        options = {"video": "-", "link": f"udpin:127.0.0.1:{port}", "log": folder, "fps": fps}
        options |= {"camera": CAMERA.hfov_deg, "mount": -90, "latency": LATENCY_S + 1 / fps}
        command = [sys.executable, "-m", "mapprep.onboard", "fly", str(world.map_path), "--send"]
        command += [f"--{name}={value}" for name, value in options.items()]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0)

    def step(self, now_s: float, exposure: Pose | None) -> None:
        assert self._process.stdin
        if exposure:
            self._process.stdin.write(cv2.imencode(".jpg", self._world.picture(exposure))[1].tobytes())

    def die(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()
