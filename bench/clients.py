#!/usr/bin/env python3
"""Times the import of each package, and its append against a bare post on a connection that is kept open.

Usage: clients.py LOOM FOLDER

FOLDER has the npm package installed, and this Python has the other.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

APPENDS = 2000
STARTS = 15
# Each program posts and appends in turn, and prints the seconds that each took.
PYTHON = f"""
import http.client, json, os, time
from loom_fabric import Loom
loom, bare = Loom("bench"), http.client.HTTPConnection(os.environ["LOOM_URL"][7:])
def post(text):
    bare.request("POST", "/v1/entries", json.dumps(dict(source="bench", project="p", content=text)).encode())
    json.load(bare.getresponse())
def timed(work, text):
    start = time.perf_counter()
    work(text)
    return time.perf_counter() - start
append = lambda text: loom.append(text, project="p")
print([[timed(work, f"note {{n}}") for work in (post, append)] for n in range({APPENDS})])
"""
NODE = f"""
import {{ Loom }} from "loom-fabric";
const loom = new Loom({{ entity: "bench" }});
const post = async (content) => {{
  const body = JSON.stringify({{ source: "bench", project: "p", content }});
  await (await fetch(`${{process.env.LOOM_URL}}/v1/entries`, {{ method: "POST", body }})).json();
}};
const timed = async (work, text) => {{
  const start = performance.now();
  await work(text);
  return (performance.now() - start) / 1000;
}};
const [append, times] = [(text) => loom.append(text, {{ project: "p" }}), []];
for (let n = 0; n < {APPENDS}; n++) times.push([await timed(post, `note ${{n}}`), await timed(append, `note ${{n}}`)]);
console.log(JSON.stringify(times));
"""
LANGUAGES = {
    "Python": ([sys.executable, "-c"], "import loom_fabric", PYTHON),
    "TypeScript": (["node", "--input-type=module", "-e"], 'import "loom-fabric"', NODE),
}


def measure(folder: str, settings: list[str]) -> None:
    def run(command: list[str]) -> tuple[float, bytes]:
        start = time.perf_counter()
        printed = subprocess.check_output(["env", *settings, *command], cwd=folder)
        return time.perf_counter() - start, printed

    for name, (interpreter, importing, program) in LANGUAGES.items():
        start = statistics.median(run([*interpreter, importing])[0] for _ in range(STARTS))
        times = json.loads(run([*interpreter, program])[1])
        post, append = (statistics.median(column) for column in zip(*times, strict=True))
        print(f"{name}: a start with the import takes {start * 1000:.0f} ms,", end=" ")
        print(f"a post {post * 1000:.2f} ms, and an append {append * 1000:.2f} ms")


def main(binary: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        serve = [binary, "serve", "--home", home, "--listen", "127.0.0.1:0", "--log-json"]
        with subprocess.Popen([*serve, "--no-weave"], stderr=subprocess.PIPE, env={}) as server:
            try:
                events = map(json.loads, server.stderr or [])
                url = next(it["url"] for it in events if it["message"] == "listening")
                measure(folder, [f"LOOM_HOME={home}", f"LOOM_URL={url}"])
            finally:
                server.terminate()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
