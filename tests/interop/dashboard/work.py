"""Work for the page to show. It reaches the loom as real work does: by hooks, and by imports."""

import itertools
import json
import subprocess
import urllib.request
from datetime import UTC, datetime, timedelta

PROJECT = "example.com/acme/edge"
PROJECT_VIEW = "project/example.com%2Facme%2Fedge"
RULE = "Always use pnpm here, never npm."
ASK = "The nginx proxy serves an old certificate after each rotation."
REASON = "The job now reloads nginx, because nginx reads a certificate only at a reload."
NO_MODULE = "Exit code 1\nModuleNotFoundError: No module named 'yaml'"
MODEL = "claude-sonnet-4-5"


def call(loom, path, body=None, token=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{loom.url}/v1/{path}", data)
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def post(loom, path, body=None, token=None):
    return call(loom, path, body or {}, token)


def notes(loom, texts, **fields):
    post(loom, "entries", [{"source": "atlas", "content": text, **fields} for text in texts])


def tokens(loom, *entities):
    """An operator's token, and then one for each entity."""
    root = post(loom, "tokens", {"name": "root", "operator": True})["token"]
    return [root, *(post(loom, "tokens", entity, root)["token"] for entity in entities)]


class Checkout:
    def __init__(self, loom, folder, name="edge"):
        self.loom, self.path = loom, folder / name
        self.env = {**loom.env, "PATH": "/usr/bin:/bin", "LOOM_HOOK_DEADLINE": "10s"}
        self.path.mkdir()
        self.run("git", "init", "--quiet")
        self.run("git", "remote", "add", "origin", f"git@example.com:acme/{name}.git")

    def run(self, *command, given=""):
        return subprocess.run(
            command,
            input=given,
            env=self.env,
            cwd=self.path,
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    def command(self, *arguments, given=""):
        return self.run(self.loom.binary, *arguments, given=given)

    def edit(self, path, old="a\n", new="b\n"):
        return "Edit", {"file_path": str(self.path / path), "old_string": old, "new_string": new}


class Session:
    """A running session of Claude Code. `told` is all that its hooks have given the model."""

    def __init__(self, checkout, name):
        self.checkout, self.name, self.told, self.calls = checkout, name, [], itertools.count()
        self.hook("SessionStart", source="startup")

    def hook(self, event, **fields):
        given = {"hook_event_name": event, "session_id": self.name, "cwd": str(self.checkout.path)}
        printed = self.checkout.command("hook", "claude-code", given=json.dumps(given | fields))
        told = json.loads(printed or "{}").get("hookSpecificOutput", {}).get("additionalContext")
        self.told.extend([told] if told else [])
        return told or ""

    def prompt(self, text):
        return self.hook("UserPromptSubmit", prompt=text)

    def call(self, tool, arguments, error=None):
        fields = {"tool_use_id": f"c{next(self.calls)}", "tool_name": tool, "tool_input": arguments}
        if error:
            return self.hook("PostToolUseFailure", error=error, **fields)
        return self.hook("PostToolUse", tool_response={"stdout": "ok"}, **fields)

    def reply(self, text):
        self.hook("Stop", last_assistant_message=text)


class Transcript:
    """A past session of Claude Code, as that writes it."""

    def __init__(self, checkout, name, days_ago):
        self.checkout, self.name, self.records = checkout, name, []
        self.began = datetime.now(UTC) - timedelta(days=days_ago)

    def add(self, role, content, **message):
        number = len(self.records)
        record = {
            "type": role,
            "uuid": f"{self.name}-{number}",
            "sessionId": self.name,
            "cwd": str(self.checkout.path),
            "timestamp": (self.began + timedelta(seconds=number)).isoformat(),
            "message": {"role": role, "content": content, **message},
        }
        self.records.append(record)

    def prompt(self, text):
        self.add("user", text)

    def reply(self, text):
        usage = {"input_tokens": 100_000, "output_tokens": 20_000}
        request = f"{self.name}-m{len(self.records)}"
        self.add(
            "assistant", [{"type": "text", "text": text}], id=request, model=MODEL, usage=usage
        )

    def call(self, tool, arguments, output="ok", failed=False):
        key = f"{self.name}-c{len(self.records)}"
        use = {"type": "tool_use", "id": key, "name": tool, "input": arguments}
        self.add("assistant", [use], model=MODEL)
        result = {"type": "tool_result", "tool_use_id": key, "content": output, "is_error": failed}
        self.add("user", [result])

    def save(self):
        path = self.checkout.path.parent / f"{self.name}.jsonl"
        path.write_text("".join(f"{json.dumps(record)}\n" for record in self.records))
        self.checkout.command("import", str(path))
        post(self.checkout.loom, "weave")


def history(checkout):
    """Three sessions, which leave a rule, a suggestion, a pitfall and a how-to."""
    first = Transcript(checkout, "rotation", days_ago=3)
    first.prompt(ASK)
    first.call("Read", {"file_path": str(checkout.path / "jobs/rotate.sh")})
    first.call(*checkout.edit("jobs/rotate.sh", "renew\nsleep 5\n", "renew\nnginx -s reload\n"))
    first.call("Bash", {"command": "nginx -t"}, "Exit code 1\nerror: no such file", failed=True)
    first.reply(f"{REASON}\n\n- It runs `nginx -s reload`\n- The **old** wait is gone")
    first.prompt(RULE)
    first.reply("Understood.")
    first.save()
    for days_ago, name in [(2, "report"), (1, "ledger")]:
        later = Transcript(checkout, name, days_ago)
        later.prompt(
            f"Generate the {name}." + " Don't use mocks for the database." * (days_ago - 1)
        )
        later.call(*checkout.edit(f"{name}.py" if days_ago == 1 else "jobs/rotate.sh"))
        later.call("Bash", {"command": "python run.py"}, NO_MODULE, failed=True)
        later.call("Bash", {"command": "pip install pyyaml"}, "Successfully installed pyyaml")
        later.call("Bash", {"command": "python run.py"}, "written")
        later.call("Bash", {"command": "cargo test"}, "test result: ok. 3 passed; 0 failed")
        later.reply(f"The {name} is written to out/{name}.html.")
        later.save()
