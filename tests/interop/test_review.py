"""`loom lessons review`, at a real terminal."""

import json
import subprocess
from pathlib import Path

from terminal import Terminal


def test_a_person_settles_keeps_edits_and_forgets(loom, env):
    def run(*arguments):
        command = [loom.binary, *arguments, "--json"]
        return json.loads(subprocess.check_output(command, env=env, cwd=env["WORK"]))

    notes = "- Never log a token.\n- Never name an owner.\n- The office has a cat.\n"
    Path(env["WORK"], "AGENTS.md").write_text(notes)
    run("import", "--notes")
    run("learn", "Always use pnpm.")
    run("learn", "Always use yarn.")

    terminal = Terminal(env)
    terminal.type(f"cd $WORK; {loom.binary} lessons review; echo exit=$?\n", "Which holds?")
    terminal.type("1\n", "cat.")
    terminal.type("what\n", "[q]uit:")
    terminal.type("f\n", "an owner.")
    terminal.type("e\n", "> ")
    terminal.type("x" * 1000 + "\n", "Enter tries again")
    # The refused words are there to be mended: this takes the last one away.
    terminal.type("\x17owner. Ever.\n", "a token.")
    terminal.type("k\n", "exit=0")
    terminal.close()
    kept = {lesson["text"] for lesson in run("lessons", "--state", "confirmed")["lessons"]}
    assert kept == {"Always use yarn.", "Never name an owner. Ever.", "Never log a token."}
    assert run("lessons", "review")["lessons"] == []
