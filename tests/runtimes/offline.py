"""Runs pytest in a new network namespace, whose loopback starts out down."""

import fcntl
import socket
import struct
import sys

import pytest

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
sys.exit(pytest.main(sys.argv[1:]))
