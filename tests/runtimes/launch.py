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
    `interactive` opens its terminal session with a first prompt, past the dialogs of a first run. If it
    takes no such argument, the prompt is typed once `ready` shows. `leave` is typed to end the session.
    """

    env = {}
    ready = None
    leave = "\x04"

    def __init__(self, home, model_url):
        self.home, self.url = home, model_url
        folder = Path(os.environ["LOOM_RUNTIMES_DIR"]) / self.package
        self.bin = folder / ("bin" if self.package == "hermes" else "node_modules/.bin")
        self.configure()


class ClaudeCode(Runtime):
    package = name = "claude-code"
    leave = "/exit\r"

    def configure(self):
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "none",
            "ENABLE_TOOL_SEARCH": "false",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def command(self, task):
        return [*self.refusing(task), "--allowedTools", "Bash"]

    def interactive(self, task, folder):
        path = self.home / ".claude.json"
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["none"]},
            "projects": {str(folder): {"hasTrustDialogAccepted": True}},
        }
        write(path, json.loads(path.read_text()) | answers)
        return ["claude", "--permission-mode", "default", task]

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

    def interactive(self, task, folder):
        path = self.home / ".codex/config.toml"
        trust = f'[projects."{folder}"]\ntrust_level = "trusted"\n'
        write(path, f"{path.read_text()}\n{trust}")
        return ["codex", "--dangerously-bypass-hook-trust", task]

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

    def interactive(self, task, folder):
        return ["opencode", "--prompt", task]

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

    def interactive(self, task, folder):
        return ["opencode", "--standalone", "--prompt", task]


class Hermes(Runtime):
    package = name = "hermes"
    ready = "❯"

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

    def interactive(self, task, folder):
        return ["hermes", "chat", "--accept-hooks"]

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

    def interactive(self, task, folder):
        return ["pi", "--model", "local/scripted", task]

    def fork(self, task):
        [session] = self.home.glob(".pi/agent/sessions/*/*.jsonl")
        return [*self.command(task), "--fork", str(session)]


class Gemini(Runtime):
    package = name = "gemini"
    leave = "\x04\x04"

    def configure(self):
        self.env = {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": self.url}
        self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-flash"},
        }
        write(
            self.home / ".gemini/settings.json",
            f"// the user's own comment\n{json.dumps(settings)}",
        )

    def command(self, task):
        return ["gemini", "--yolo", "-p", task]

    def interactive(self, task, folder):
        return ["gemini", "--prompt-interactive", task]

    def resume(self, task):
        return [*self.command(task), "--resume", "latest"]


class Copilot(Runtime):
    package = name = "copilot"
    leave = "/exit\r"

    def configure(self):
        self.env = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.url}/v1",
            "COPILOT_MODEL": "scripted",
            # It unpacks itself there, which is slow.
            "XDG_CACHE_HOME": str(self.bin.parents[1] / "cache"),
        }

    def command(self, task):
        return [*self.refusing(task), "--allow-all"]

    def interactive(self, task, folder):
        write(self.home / ".copilot/config.json", {"trustedFolders": [str(folder)]})
        return ["copilot", "--interactive", task]

    def refusing(self, task):
        return ["copilot", "-p", task]

    def resume(self, task):
        return [*self.command(task), "--continue"]


ALL = (ClaudeCode, Codex, OpenCode1, OpenCode2, Hermes, Pi, Gemini, Copilot)
RUNTIMES = {it.package: it for it in ALL}
