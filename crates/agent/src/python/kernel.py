"""Runs the agent's Python: its cells, and its plugins.

Requests and replies are lines of JSON, on what were standard input and output. All that the code
prints goes to standard error. Before the code starts a program, the agent is asked whether it may.
"""

from __future__ import annotations

import ast
import inspect
import json
import linecache
import os
import signal
import sys
import tempfile
import threading
import traceback
import types
from typing import Any

CONTRACT = ("DESCRIPTION", "SCHEMA", "run")


class Kernel:
    def __init__(self) -> None:
        self.requests, self.replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.pid, self.cells, self.is_running = os.getpid(), 0, False
        # Held between requests, so that a thread which outlives its cell asks during the next.
        self.line = threading.RLock()

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self.interrupt)
        sys.addaudithook(self.audit)
        self.line.acquire()
        for text in self.requests:
            request = json.loads(text)
            # An interrupt may have left the answer to a question unread.
            if "run" in request:
                self.line.release()
                failed = self.attempt(request)
                self.line.acquire()
                self.send({"done": {"failed": failed}})

    def attempt(self, request: dict[str, Any]) -> bool:
        try:
            self.is_running = True
            try:
                getattr(self, request.pop("run"))(**request)
            finally:
                self.is_running = False
                # Code that fails may not have put them back.
                sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        except BaseException as error:  # noqa: BLE001 - not even `exit()` may end the kernel
            frames = traceback.extract_tb(error.__traceback__)
            own = [it for it in frames if it.filename not in ("<string>", ast.__file__)]
            lines = traceback.format_list(own) + traceback.format_exception_only(type(error), error)
            os.write(2, "".join(lines).encode(errors="replace"))
            return True
        return False

    def interrupt(self, *_: object) -> None:
        if self.is_running:
            raise KeyboardInterrupt

    def send(self, message: object) -> None:
        print(json.dumps(message), file=self.replies, flush=True)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("subprocess.Popen", "os.exec"):
            command, folder = arguments[1], arguments[2] if event == "subprocess.Popen" else None
        elif event == "os.system":
            command, folder = ["sh", "-c", arguments[0]], None
        elif event == "shutil.rmtree" and not is_temporary(arguments[0]):
            command, folder = ["rm", "-r", arguments[0]], None
        else:
            return
        if os.getpid() != self.pid:
            return
        words = [os.fsdecode(word) for word in command]
        with self.line:
            self.send(
                {"admit": {"command": words, "dir": os.path.abspath(os.fsdecode(folder or "."))}}
            )
            refusal = json.loads(self.requests.readline())["refusal"]
        if refusal:
            raise PermissionError(refusal)

    def cell(self, code: str) -> None:
        if not self.cells:
            sys.path.insert(0, "")
        self.cells += 1
        name, variables = f"<cell {self.cells}>", vars(sys.modules["__main__"])
        tree = parse(code, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec", dont_inherit=True), variables)  # noqa: S102
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), name, "eval"), variables)
            if value is not None:
                print(repr(value))

    def check(self, name: str, source: str) -> None:
        """Reads a plugin that nobody has approved, and so runs none of it."""
        defined = set()
        for statement in parse(source, f"{name}.py").body:
            targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
            defined |= {getattr(it, "id", None) or getattr(it, "name", None) for it in targets}
        require(defined)

    def describe(self, name: str, source: str, with_schema: bool) -> None:
        plugin = load(name, source)
        print(plugin.DESCRIPTION)
        if with_schema:
            print(json.dumps(plugin.SCHEMA))

    def plugin(self, name: str, source: str, arguments: dict[str, Any]) -> None:
        plugin = load(name, source)
        if missing := [it for it in plugin.SCHEMA.get("required", []) if it not in arguments]:
            raise TypeError(f"{name} needs {', '.join(missing)}: {json.dumps(plugin.SCHEMA)}")
        result = plugin.run(arguments)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        if result is not None:
            print(result if isinstance(result, str) else json.dumps(result, default=str))


def is_temporary(path: Any) -> bool:
    return os.path.abspath(os.fsdecode(path)).startswith(tempfile.gettempdir() + os.sep)


def parse(source: str, name: str) -> ast.Module:
    # So that a traceback can quote it.
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return ast.parse(source, name)


def require(defined: set[Any]) -> None:
    if missing := [it for it in CONTRACT if it not in defined]:
        raise NameError(f"a plugin must define {' and '.join(missing)}")


def load(name: str, source: str) -> types.ModuleType:
    plugin = sys.modules[f"plugin_{name}"] = types.ModuleType(f"plugin_{name}")
    code = compile(parse(source, f"{name}.py"), f"{name}.py", "exec", dont_inherit=True)
    exec(code, vars(plugin))  # noqa: S102
    require(set(vars(plugin)))
    return plugin


Kernel().serve()
