"""A terminal whose screen a test can read, for a program that draws all of it."""

import fcntl
import os
import re
import select
import struct
import termios
import time

import pyte
from terminal import Terminal


class Screen(Terminal):
    def __init__(self, env, columns, rows):
        super().__init__(env)
        self.screen = pyte.Screen(columns, rows)
        self.stream, self.output = pyte.ByteStream(self.screen), b""
        self.resize(columns, rows)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def text(self):
        # pyte's own `display` fails where half of a wide character has been overwritten.
        rows = (self.screen.buffer[row] for row in range(self.screen.lines))
        lines = ("".join(row[at].data for at in range(self.screen.columns)) for row in rows)
        return "\n".join(line.rstrip() for line in lines)

    def press(self, keys, *shown, gone=()):
        """Returns the screen, once it has some texts and lacks others."""
        os.write(self.fd, keys.encode())
        deadline = time.monotonic() + 60
        while not (
            all(it in self.text() for it in shown) and all(it not in self.text() for it in gone)
        ):
            is_ready = select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0]
            assert is_ready, f"{shown} and not {gone} in:\n{self.text()}"
            piece = os.read(self.fd, 1 << 16)
            # pyte has no alternate screen.
            self.stream.feed(re.sub(rb"\x1b\[\?1049[hl]", b"\x1b[2J\x1b[H", piece))
            self.output += piece
        return self.text()

    def style_of(self, text):
        row, line = next(it for it in enumerate(self.text().split("\n")) if text in it[1])
        return self.screen.buffer[row][line.index(text)]
