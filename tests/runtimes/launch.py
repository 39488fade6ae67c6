"""How each real runtime is pointed at the scripted model, and given one task."""

import json
import os
from pathlib import Path


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(contents if isinstance(contents, str) else json.dumps(contents, indent=2))


class Runtime:
    """`package` is the folder under LOOM_RUNTIMES_DIR that holds it, and `name` is Loom's.

    `command` gives it a task. Where the runtime has such a thing, `refusing` does so with no leave to
    remove files, `resume` in its last session, and `fork` in a fork of that.
    """

    env = {}

    def __init__(self, home, model_url):
        self.home, self.url = home, model_url
        folder = Path(os.environ["LOOM_RUNTIMES_DIR"]) / self.package
        self.bin = folder / ("bin" if self.package == "hermes" else "node_modules/.bin")
        self.configure()


class ClaudeCode(Runtime):
    package = name = "claude-code"

    def configure(self):
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "none",
            "ENABLE_TOOL_SEARCH": "false",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def command(self, task):
        return [*self.refusing(task), "--allowedTools", "Bash"]

    def refusing(self, task):
        return ["claude", "--permission-mode", "default", "-p", task]

    def fork(self, task):
        return [*self.command(task), "--continue", "--fork-session"]


class Codex(Runtime):
    package = name = "codex"

    def configure(self):
        settings = f"""model = "scripted"  # the user's own comment
model_provider = "local"
sandbox_mode = "danger-full-access"

[model_providers.local]
name = "local"
base_url = "{self.url}/v1"
"""
        write(self.home / ".codex/config.toml", settings)

    def command(self, task):
        # The flag stands in for the user's trusting the hooks in /hooks.
        return ["codex", "exec", "--dangerously-bypass-hook-trust", task]

    def refusing(self, task):
        rule = 'prefix_rule(pattern=["rm"], decision="forbidden")\n'
        write(self.home / ".codex/rules/own.rules", rule)
        return self.command(task)

    def fork(self, task):
        [rollout] = self.home.glob(".codex/sessions/**/*.jsonl")
        return [*self.command("fork"), rollout.stem[-36:], task]


class OpenCode1(Runtime):
    package, name = "opencode-1", "opencode"
    # It fetches its list of models and its plugin types, and would retry for a minute.
    env = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}

    def configure(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "none"},
            "models": {"scripted": {}},
        }
        settings = {"model": "local/scripted", "provider": {"local": provider}}
        write(self.home / ".config/opencode/opencode.json", settings)

    def command(self, task):
        return ["opencode", "run", task]

    def refusing(self, task):
        path = self.home / ".config/opencode/opencode.json"
        write(path, json.loads(path.read_text()) | {"permission": {"bash": "ask"}})
        return self.command(task)

    def resume(self, task):
        return [*self.command(task), "--continue"]

    def fork(self, task):
        return [*self.resume(task), "--fork"]


class OpenCode2(OpenCode1):
    package = "opencode-2"

    def command(self, task):
        return ["opencode", "run", "--standalone", task]


class Hermes(Runtime):
    package = name = "hermes"

    def configure(self):
        settings = f"""# the user's own comment
model:
  provider: custom
  default: scripted
  base_url: {self.url}/v1
  api_key: none
  context_length: 200000
"""
        write(self.home / ".hermes/config.yaml", settings)

    def command(self, task):
        # The flag stands in for the user's consent to the hooks.
        return ["hermes", "chat", "--accept-hooks", "--quiet", "--query", task]

    # It asks before a dangerous command, and nobody answers.
    refusing = command


class Pi(Runtime):
    package = name = "pi"
    env = {"PI_OFFLINE": "1"}

    def configure(self):
        provider = {"baseUrl": f"{self.url}/v1", "api": "openai-completions", "apiKey": "none"}
        models = {"providers": {"local": provider | {"models": [{"id": "scripted"}]}}}
        write(self.home / ".pi/agent/models.json", models)

    def command(self, task):
        return ["pi", "--model", "local/scripted", "-p", task]

    def fork(self, task):
        [session] = self.home.glob(".pi/agent/sessions/*/*.jsonl")
        return [*self.command(task), "--fork", str(session)]


RUNTIMES = {it.package: it for it in (ClaudeCode, Codex, OpenCode1, OpenCode2, Hermes, Pi)}
