import os
import select
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common as mavlink

from mapprep.onboard import Mount, UsageError
from mapprep.onboard.flight import messages
from mapprep.onboard.flight.link import Link
from mapprep.onboard.flight.sensing import flight_hints
from mapprep.onboard.flight.telemetry import Telemetry
from mapprep.onboard.flight.transport import Address
from tests.onboard.flight.simulation import free_port
from tests.onboard.flight.talking import attitude, eventually, heartbeat, packed, position

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def connect(address):
    telemetry, events = Telemetry(), []
    link = Link(Address.parse(address), telemetry, True, events.append, clock=lambda: 1.0)
    link.poll(0)
    return link, telemetry, events


def hear(link, telemetry, system_id):
    eventually(lambda: link.poll(0.1) and telemetry.system_id == system_id)


def received(descriptor):
    assert select.select([descriptor], [], [], 60)[0]
    (message,) = mavlink.MAVLink(None).parse_buffer(os.read(descriptor, 1000))
    return message.get_type(), message.get_srcSystem(), message.get_srcComponent()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("/dev/ttyAMA0,921600", ("serial", "/dev/ttyAMA0", 921_600)),
        ("/dev/ttyACM0:57600", ("serial", "/dev/ttyACM0", 57_600)),
        ("/dev/serial/by-path/usb-0:1:1.0", ("serial", "/dev/serial/by-path/usb-0:1:1.0", 115_200)),
        ("udp:127.0.0.1:14550", ("udpin", "127.0.0.1", 14550)),
        ("tcp:localhost:5762", ("tcp", "localhost", 5762)),
    ],
)
def test_addresses(text, address):
    assert Address.parse(text) == Address(*address)


@pytest.mark.parametrize(
    "text", ["", "14550", "udpin:14550", "tcp:localhost:70000", "flight.tlog", "/dev/a,fast"]
)
def test_other_addresses_are_refused(text):
    with pytest.raises(UsageError, match="must be a serial port"):
        Address.parse(text)


def test_a_serial_port_is_found_late_and_again_after_it_is_pulled(tmp_path):
    link, telemetry, events = connect(f"{tmp_path}/port,57600")
    assert not link.send(messages.heartbeat())
    for _ in range(2):
        autopilot, port = os.openpty()
        (tmp_path / "port").symlink_to(os.ttyname(port))
        link.poll(0)
        os.write(autopilot, packed(heartbeat(), system=9))
        hear(link, telemetry, 9)
        assert link.send(messages.heartbeat())
        assert received(autopilot) == ("HEARTBEAT", 9, 197)
        (tmp_path / "port").unlink()
        os.close(autopilot)
        os.close(port)
        assert not link.poll(0.1)
    assert len(events) == 3


def test_a_tcp_link_is_opened_again():
    with socket.create_server(("127.0.0.1", 0)) as server:
        link, telemetry, events = connect(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        server.accept()[0].close()
        eventually(lambda: not link.poll(0.1) and events)
        link.poll(0)
        with server.accept()[0] as autopilot:
            autopilot.sendall(packed(heartbeat(), system=3))
            hear(link, telemetry, 3)
            assert link.send(messages.heartbeat())
            assert received(autopilot.fileno()) == ("HEARTBEAT", 3, 197)
        link.close()


def test_a_udpout_link_speaks_first():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as autopilot:
        autopilot.bind(("127.0.0.1", 0))
        link, telemetry, _ = connect(f"udpout:127.0.0.1:{autopilot.getsockname()[1]}")
        assert link.send(messages.heartbeat())
        autopilot.sendto(packed(heartbeat(), system=4), autopilot.recvfrom(100)[1])
        hear(link, telemetry, 4)
        link.close()


@seeded
@given(
    noise=st.lists(
        st.binary(max_size=40) | st.sampled_from([b"\xfd", b"\xfe", packed(attitude(1))[:15]]), max_size=6
    )
)
def test_noise_on_the_line_costs_a_few_messages_and_no_more(noise):
    port = free_port()
    link, telemetry, _ = connect(f"udpin:127.0.0.1:{port}")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as autopilot:
        for data in (b"".join(noise) + b"\0", packed(heartbeat(), attitude(1, yaw=40), position()) * 12):
            autopilot.sendto(data, ("127.0.0.1", port))
            assert link.poll(60)
    link.close()
    hints = flight_hints(telemetry.at(1.0), Mount(), lambda lat_deg, lon_deg: None)
    assert (hints.heading_deg, hints.height_m) == pytest.approx((40, 100))
