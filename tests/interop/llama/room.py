"""Agents that share one real llama-server, which the room starts. `scripts/try-llama` runs this."""

import http.client
import json
import os
import shlex
import shutil
import socket
import statistics
import subprocess
import time

import pytest

PAIRS = 500


@pytest.fixture
def ask(loom):
    """Makes a request on one open connection."""
    connection = http.client.HTTPConnection(loom.url.removeprefix("http://"))

    def ask(path, body=None):
        connection.request("POST" if body else "GET", f"/v1/{path}", body and json.dumps(body))
        return json.load(connection.getresponse())

    return ask


def test_a_persons_turn_waits_for_at_most_the_request_in_flight(loom, env, ask):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = [shutil.which("llama-server"), "--model", os.environ["LOOM_GGUF"], "--parallel", "1"]
    start = shlex.join([*server, "--port", str(port), "--ctx-size", "8192", "--ignore-eos"])
    row = f"base_url = 'http://127.0.0.1:{port}'\nwindow = 8192\nreserve = 60"
    (loom.home / "routes.toml").write_text(f"[models.small]\n{row}\nstart = {json.dumps(start)}")

    def agent(priority):
        command = [loom.binary, "agent", "--json", "--allow", "read", "--priority", priority]
        options = {"cwd": env["WORK"], "env": env, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, "-p", "Count to one hundred."], **options)

    try:
        agents = [agent(priority) for priority in ("job", "worker") * 3]
        while len(ask("room")["claims"]) < len(agents):
            time.sleep(0.02)
        agents.append(agent("person"))
        while "person" not in str(ask("room")):
            time.sleep(0.02)
        subprocess.run([loom.binary, "room"], env=env, check=True)
        while any(it.poll() is None for it in agents):
            ask("room")
            time.sleep(0.5)
        results = [json.loads(it.communicate()[0]) for it in agents]
    finally:
        subprocess.run([loom.binary, "room", "stop"], env=env, check=True)
    assert all(it["spending"]["tokens"]["output"] == 60 for it in results), results
    assert all(it["spending"]["failures"] == 0 for it in results)

    records = ask("entries?source=loom&event_type=room_claim&after=0&limit=1000")["entries"]
    claims = [it["context"] for it in records]
    since = claims[next(at for at, it in enumerate(claims) if it["priority"] == "person") :]
    before = {it["id"] for it in claims[: -len(since)] if it["state"] == "holding"}
    turns = {it["id"]: it["priority"] for it in since if it["state"] == "holding"}
    order = [priority for claim, priority in turns.items() if claim not in before]
    print("After the request in flight:", order)
    assert len(order) > 3
    assert order == sorted(order, key=["person", "worker", "job"].index)


def test_what_a_free_claim_costs_beside_an_append(ask):
    def timed(*requests):
        started = time.perf_counter()
        replies = [ask(*request) for request in requests]
        return time.perf_counter() - started, replies

    claim = {"entity": "cairn", "host": "h", "room": "r", "model": "m", "slots": 1}
    claim |= {"priority": "person", "lease_seconds": 15}
    appends, claims = [], []
    for number in range(PAIRS):
        appends.append(timed(("entries", {"source": "cairn", "content": f"Note {number}"}))[0])
        states = [{**claim, "id": str(number), "state": it} for it in ("waiting", "released")]
        took, replies = timed(*(("room", it) for it in states))
        assert replies[0] == {"state": "holding"}
        claims.append(took)
    append, both = (1000 * statistics.median(it) for it in (appends, claims))
    print(
        f"An append: {append:.2f} ms. A claim and its release: {both:.2f} ms, {both / append:.1f}×"
    )
