"""Contained commands from a real terminal, and from a real MCP client."""

import asyncio
import json
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters
from terminal import Terminal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="containment takes Linux")


@pytest.fixture(params=["contain", "t1", "t2"])
def terminal(request, loom, env):
    """One in which `$RUN` starts a contained command."""
    tier = "t1" if request.param == "contain" else request.param
    (loom.home / "entities/cairn/entity.json").write_text(json.dumps({"sandbox_tier": tier}))
    verb = "contain" if request.param == "contain" else "exec"
    terminal = Terminal({**env, "RUN": f"{loom.binary} {verb} --root {env['WORK']} --"})
    yield terminal
    terminal.close()


def test_a_command_reads_the_terminal_and_obeys_its_keys(terminal):
    terminal.type("$RUN sed -u s/^/got-/\n", "-/\r\n")
    terminal.type("one\n", "got-one")
    terminal.type("\x1a", "Stopped")
    terminal.expect("ready> ")
    terminal.type("fg\n", "s/^/got-/")
    terminal.type("two\n", "got-two")
    terminal.type("\x03", "ready> ")
    terminal.type("echo status $?\n", "status 130")


def test_a_command_cannot_type_into_the_shell_that_started_it(terminal):
    push = """/usr/bin/python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b" ")'"""
    assert "Operation not permitted" in terminal.type(f"$RUN {push}\n", "ready> ")
    # Newer kernels can be set to refuse this to everyone, in other words.
    assert "Operation not permitted" not in terminal.type(f"{push}\n", "ready> ")


def test_rig_exec_is_offered_over_stdio_with_a_root_and_nowhere_else(loom, env):
    def stdio(*flags):
        return StdioServerParameters(command=loom.binary, args=["mcp", *flags], env=env)

    async def check():
        for server in (f"{loom.url}/mcp", stdio()):
            async with Client(server) as client:
                assert "rig_exec" not in [tool.name for tool in (await client.list_tools()).tools]
                with pytest.raises(MCPError, match="no such tool"):
                    await client.call_tool("rig_exec", {"command": "true"})

        async with Client(stdio("--exec-root", env["WORK"])) as client:
            tools = (await client.list_tools()).tools
            listed = [it.model_dump(exclude_none=True) for it in tools]
            assert len(json.dumps(listed, separators=(",", ":"))) < 9000

            async def call(tool="rig_exec", **arguments):
                result = await client.call_tool(tool, arguments)
                text = result.content[0].text
                assert len(json.dumps(text, ensure_ascii=False)) < 16_000
                return text if result.is_error else json.loads(text)

            ran = await call(command="cat; echo in > file; cat file; echo out > ../escaped")
            assert ran["exit_status"] == 1
            assert ran["output"].startswith("in\n")
            assert "Read-only file system" in ran["output"]

            long = await call(command="seq 1000000")
            assert long["output"].startswith("1\n")
            assert long["output"].endswith("\n1000000\n")
            assert (await call("loom_get", turn_id=long["turn_id"]))["bytes"] > 250_000

            late = await call(command="echo so far; sleep 600", timeout_seconds=2)
            assert (late["exit_status"], late["output"]) == (124, "so far\n")
            assert "to restore" in (await call(command="rm -r file"))["notes"][0]
            assert "is not an argument" in await call(command="true", entity="other")
            (loom.home / "entities/cairn/entity.json").write_text('{"capabilities": ["exec:ls"]}')
            assert "Refused: there is no capability exec:id" in await call(command="id")

    asyncio.run(check())
