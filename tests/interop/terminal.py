"""A terminal that a test types into."""

import os
import pty
import select
import signal


class Terminal:
    """An interactive shell, as a person has one."""

    def __init__(self, env):
        self.seen = ""
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            # Tests that were started in the background ignore these, and so would the shell's commands.
            for key in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP:
                signal.signal(key, signal.SIG_DFL)
            os.execve("/bin/bash", ["bash", "--norc", "--noediting"], {**env, "PS1": "ready> "})
        self.expect("ready> ")

    def type(self, keys, then):
        os.write(self.fd, keys.encode())
        return self.expect(then)

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.fd], [], [], 60)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.fd, 4096).decode(errors="replace")
        before, _, self.seen = self.seen.partition(text)
        return before

    def close(self):
        os.close(self.fd)
        os.waitpid(self.pid, 0)
