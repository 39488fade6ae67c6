"""What every client promises, whatever its language."""

import json
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from installed import ROOT, stored, until

KEY = "ghp_" + "Zq7xK2mP9vRt4Lw8" * 2
SHORT = {"LOOM_WRITE_DEADLINE": "0.3s"}


def contents(loom):
    return [entry.get("content") for entry in stored(loom)]


def token(loom, name):
    return subprocess.check_output(
        [loom.binary, "token", "add", name], env=loom.env, text=True
    ).strip()


def test_it_writes_and_reads_back(machine):
    client = machine.client(" Suppört/Desk ")
    text = 'The relay\'s port is 8443 & "rising"\u2028 #1 100% 端口'
    first = client.append(text, project="edge", context={"n": 1}, own_field=[1])
    assert not first["queued"]
    assert client.append(text, turn_id=first["turn_id"])["duplicate"]
    with client.fails("Rejected"):
        client.append("other words", turn_id=first["turn_id"])

    [hit] = client.search("relay's port & 100%", project=["edge"])
    assert (hit["entry"]["content"], hit["entry"]["source"]) == (text, "suppört/desk")
    assert client.tail(after=0)["own_field"] == [1]
    assert "8443" in machine.client("other").lens(project="edge")["text"]
    assert client.heartbeat(task="idle")["completeness"]["stored"] == 1

    learned = client.learn("Always answer in French.", project="edge")
    assert [it["turn_id"] for it in client.lessons(project="edge")] == [learned["turn_id"]]
    assert client.retract(first["turn_id"])["shown_to"] == ["other", "suppört/desk"]
    assert client.search("relay") == []


def test_an_end_users_entry_reaches_only_who_names_them(machine):
    client = machine.client()
    client.append("Prefers parcels at the side door", user_id=1042)
    assert client.search("parcels") == client.search("parcels", user_id=["7"]) == []
    assert len(client.search("parcels", user_id=["1042"])) == 1
    assert "parcels" in client.lens(user_id="1042")["text"]
    assert "parcels" not in client.lens()["text"]


@pytest.mark.parametrize("mode", ["away", "silent", "dripping", "dropping", "strange"])
def test_with_the_server_unwell_a_write_is_queued_and_arrives_once(machine, loom, mode):
    client = machine.client(**SHORT)
    machine.proxy.mode = mode
    deliveries = [client.append(f"token {KEY} of {nth}") for nth in range(2)]
    assert all(it["queued"] for it in deliveries)
    assert "of 1" in machine.queued()
    assert KEY not in machine.queued()
    modes = {stat.S_IMODE(it.stat().st_mode) for it in machine.home.glob("queue/**/*")}
    assert modes == {0o700, 0o600}

    machine.proxy.mode = "well"
    assert client.flush()["set_aside"] == 0
    assert contents(loom) == ["token [masked] of 0", "token [masked] of 1"]
    assert [it["turn_id"] for it in stored(loom)] == [it["turn_id"] for it in deliveries]


def test_with_nothing_listening_a_read_fails_and_a_bad_entry_is_not_queued(machine):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
    client = machine.client(LOOM_URL=url)
    with client.fails(f"Unreachable: no loom answers at {url} .connection refused"):
        client.search("relay")
    with client.fails("Rejected: .*level"):
        client.append("words", level=9)
    with client.fails("Rejected: .*4 MiB"):
        client.append("x" * (5 << 20))
    assert machine.queued() == ""
    (machine.home / "queue").write_text("a file in the way")
    with client.fails("LoomError: .*the offline queue at"):
        client.append("nowhere")


def test_a_locked_server_keeps_entries_queued_until_the_entity_logs_in(machine, loom):
    own, others = token(loom, "support"), token(loom, "other")
    client = machine.client()
    assert client.append("before the login")["queued"]
    with client.fails("Refused"):
        client.flush()
    client.end()
    impostor = machine.client(LOOM_TOKEN=others)
    with impostor.fails("Refused: the token is that of other"):
        impostor.flush()
    impostor.end()

    machine.run("login", machine.proxy.url, "--entity=support", LOOM_TOKEN=own)
    client = machine.client(LOOM_URL="")
    assert not client.append("after it")["queued"]
    until(lambda: len(stored(loom)) == 2)
    assert all(entry["verified"] for entry in stored(loom))
    with (elsewhere := machine.client(LOOM_URL=loom.url)).fails("Refused"):
        elsewhere.search("a saved token goes only to its own address")


def test_the_command_sends_and_erases_what_a_client_has_queued(machine, loom):
    machine.proxy.mode = "away"
    client = machine.client("a/b", **SHORT)
    client.append("kept")
    client.append("of one who leaves", user_id="u-1")
    client.end()
    assert "a/b: 2 queued" in machine.run("queue", "status")
    machine.proxy.mode = "well"
    machine.run("redact", "--user", "u-1", "--yes")
    machine.run("queue", "flush")
    assert list(filter(None, contents(loom))) == ["kept"]


def test_writers_and_senders_at_once_lose_nothing(machine, loom):
    machine.proxy.mode = "dropping"
    direct = {"LOOM_URL": loom.url}
    writers = [machine.client(LOOM_URL="http://127.0.0.1:1") for _ in range(3)]
    sender = machine.client(**direct)

    def write(nth):
        return [writers[nth].append(f"{nth} {at}")["turn_id"] for at in range(60)]

    with ThreadPoolExecutor() as pool:
        work = [pool.submit(write, nth) for nth in range(3)]
        while not all(it.done() for it in work):
            sender.flush()
            machine.run("queue", "flush", **direct)
    sender.flush()
    assert sorted(it["turn_id"] for it in stored(loom)) == sorted(
        turn_id for it in work for turn_id in it.result()
    )


def test_a_refused_or_broken_line_is_set_aside_and_blocks_nothing(machine, loom):
    client = machine.client(**SHORT)
    client.append("the first", turn_id="taken")
    machine.proxy.mode = "away"
    client.append("the second", turn_id="taken")
    [file] = machine.home.glob("queue/support/*.jsonl")
    with file.open("a") as half:
        half.write('{"content": "cut sh')
    client.append("the third")
    machine.proxy.mode = "well"
    client.flush()
    assert contents(loom) == ["the first", "the third"]
    assert json.loads(machine.run("queue", "status", "--json"))["set_aside"] == 2


def test_a_correction_does_not_overtake_what_it_corrects(machine, loom):
    client = machine.client(**SHORT)
    machine.proxy.mode = "away"
    wrong = client.append("the port is 80")
    machine.proxy.mode = "well"
    client.append("the port is 443", supersedes=[wrong["turn_id"]])
    client.flush()
    assert [hit["entry"]["content"] for hit in client.search("port")] == ["the port is 443"]


def test_it_goes_on_to_the_next_server(machine, loom):
    machine.proxy.mode = "away"
    client = machine.client(LOOM_URL=f"{machine.proxy.url},{loom.url}")
    assert not client.append("through the second")["queued"]


def test_what_the_server_cannot_know_to_mask_never_leaves(machine, loom):
    settings = "\ufeffsecret_patterns = ['badge (\\d+)']\r\n"
    (machine.home / "loom.toml").write_text(settings)
    client = machine.client()
    client.append("badge 48213, and <private>my wombat</private>")
    client.search("badge 48213")
    client.lens(prompt="<private>my wombat")
    assert contents(loom) == ["badge [masked], and [masked]"]
    assert not any(word in machine.proxy.heard for word in (b"badge 48213", b"wombat"))


def test_the_queue_has_the_masks_of_the_command(machine):
    """If this fails for the packages alone, run `scripts/generate wasm`."""
    lines = (ROOT / "schemas/src/mask/secrets.txt").read_text().split("\n")
    spelt = str.maketrans({"⏎": "\n", "␛": "\x1b", "«": "", "»": ""})
    cases = [
        it.replace("RANDOM", KEY[4:]).translate(spelt) for it in lines if it[:2] not in ("", "# ")
    ]
    machine.proxy.mode = "away"
    machine.client(**SHORT).append("cases", raw={"cases": [{"text": it} for it in cases]})
    [own] = map(json.loads, machine.queued().splitlines())
    machine.proxy.mode = "well"
    entry = {
        "source": "other",
        "content": "cases",
        "raw": {"cases": [{"text": it} for it in cases]},
    }
    append = [machine.loom.binary, "append", "-"]
    subprocess.run(append, input=json.dumps(entry).encode(), env=machine.env, check=True)
    assert own["raw"] == stored(machine.loom)[0]["raw"] != entry["raw"]


def test_what_is_ignored_paused_or_not_shared_is_neither_sent_nor_queued(machine, loom):
    client = machine.client()
    (machine.home / "loom.toml").write_text("ignore_projects = ['acme/secret']")
    with client.fails("Withheld: this project is ignored"):
        client.append("wombat", project="example.com/acme/secret")
    machine.run("pause")
    with client.fails("Withheld: capture is paused"):
        client.append("wombat")
    machine.run("pause", "--off")
    machine.run("connect", "codex", "--share", "example.com/acme/*")
    with client.fails("Withheld: this project is not shared"):
        client.append("wombat", project="example.com/me/diary")
    client.append("shared", project="example.com/acme/edge")
    assert contents(loom) == ["shared"]
    assert b"wombat" not in machine.proxy.heard
    assert machine.queued() == ""


def test_a_servers_own_certificate_is_trusted_whatever_its_names_and_no_other_is(machine, loom):
    for name in ("own", "other"):
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loom"
        )
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(
            [*request.split(), *files], cwd=machine.home, capture_output=True, check=True
        )
    flags = "--home secure --listen 127.0.0.1:0 --log-json --tls-cert own.pem --tls-key own.key"
    serve = [loom.binary, "serve", *flags.split()]
    with subprocess.Popen(serve, cwd=machine.home, stderr=subprocess.PIPE, env={}) as server:
        try:
            url = next(it["url"] for it in map(json.loads, server.stderr) if "url" in it)
            own, other = (
                machine.client(LOOM_URL=url, LOOM_CA_CERT=str(machine.home / f"{name}.pem"))
                for name in ("own", "other")
            )
            assert [own.append(text)["queued"] for text in "ab"] == [False, False]
            with other.fails("Unreachable: .*certificate is not trusted"):
                other.search("a")
        finally:
            server.kill()
