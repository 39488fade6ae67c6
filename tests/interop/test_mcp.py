"""MCP, as the official SDKs and the conformance suite see it."""

import asyncio
import json
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

CALLS = json.loads((Path(__file__).parent / "calls.json").read_text())
NEWEST = "2026-07-28"
HANDSHAKE = "2025-11-25"
CONFORMANCE = "node_modules/.bin/conformance"


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(
    ("mode", "revision"), [("legacy", HANDSHAKE), ("auto", NEWEST), (NEWEST, NEWEST)]
)
def test_the_python_sdk_lists_and_calls_every_tool(loom, transport, mode, revision):
    stdio = StdioServerParameters(command=loom.binary, args=["mcp"], env=loom.env, cwd=loom.home)

    async def use():
        async with Client(f"{loom.url}/mcp" if transport == "http" else stdio, mode=mode) as client:
            assert client.protocol_version == revision
            listed = await client.list_tools()
            assert {tool.name for tool in listed.tools} == {call["tool"] for call in CALLS}
            for call in CALLS:
                result = await client.call_tool(call["tool"], call["arguments"])
                assert not result.is_error, result
                assert call["expect"] in result.content[0].text
            assert (await client.call_tool("loom_get", {"turn_id": "unknown"})).is_error

    asyncio.run(use())


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_typescript_sdk_lists_and_calls_every_tool(loom, transport):
    ran = loom.node("sdk.js", transport)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.split() == [call["tool"] for call in CALLS]


def checks(loom, scenario, revision):
    """Each check of a scenario, by its status."""
    results = loom.home / "conformance"
    target = ["--url", f"{loom.url}/mcp", "--scenario", scenario, "--spec-version", revision]
    ran = loom.node(CONFORMANCE, "server", *target, "--output-dir", results)
    found = [
        check for path in results.rglob("checks.json") for check in json.loads(path.read_text())
    ]
    assert any(check["status"] == "SUCCESS" for check in found), ran.stdout + ran.stderr
    return found


@pytest.mark.parametrize(
    ("scenario", "revision"),
    [
        ("server-initialize", HANDSHAKE),
        ("ping", HANDSHAKE),
        ("tools-list", HANDSHAKE),
        ("dns-rebinding-protection", HANDSHAKE),
        ("tools-list", NEWEST),
        ("dns-rebinding-protection", NEWEST),
        ("caching", NEWEST),
        ("http-header-validation", NEWEST),
        ("server-sse-multiple-streams", NEWEST),
    ],
)
def test_conformance(loom, scenario, revision):
    assert [it for it in checks(loom, scenario, revision) if it["status"] == "FAILURE"] == []


def test_stateless_conformance_fails_only_for_want_of_the_suites_own_tools(loom):
    for check in checks(loom, "server-stateless", NEWEST):
        assert check["status"] != "FAILURE" or "test_" in json.dumps(check), check
