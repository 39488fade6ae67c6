"""A scripted model on loopback. It speaks Anthropic's Messages, Gemini's API and both of OpenAI's protocols.

A prompt of `run: COMMAND` makes it call the runtime's shell, and `search: WORDS` Loom's MCP tool.
Each further line of `then: COMMAND` is run in turn. It waits for a slow command, and then answers with the tool's output. It answers `break down` with an
error. In a dream, it proposes the first prompt as a rule.
It keeps every request that it is sent.
"""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHELLS = {"bash": "command", "shell": "command", "terminal": "command", "exec_command": "cmd"}
SHELLS["run_shell_command"] = "command"
ORDER = re.compile(r"^\"?(run|search): (.*?)\"?$", re.MULTILINE)
LATER = re.compile(r"^then: (.*?)\"?$", re.MULTILINE)
DREAMT = re.compile(r"^> Person: (.*)$", re.MULTILINE)
RUNNING = re.compile(r"running with session ID (\d+)")
INPUT_TOKENS, OUTPUT_TOKENS = 100, 7
numbers = itertools.count(1)


def text_of(content):
    if isinstance(content, list):
        return "\n".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content") or content.get("output"))
    return content or ""


def is_result(message):
    blocks = message.get("content") if isinstance(message.get("content"), list) else []
    kinds = [message.get("role"), message.get("type"), *(block.get("type") for block in blocks)]
    return any(kind in ("tool", "tool_result", "function_call_output") for kind in kinds)


def tools_of(request):
    """Each tool's name, with its namespace if it has one."""
    for tool in request.get("tools", []):
        for inner in tool.get("tools", [tool]):
            name = inner.get("function", inner).get("name", "")
            yield name, tool["name"] if "tools" in tool else None


def call_of(name, arguments, namespace=None):
    call = {"id": f"call_{next(numbers)}", "name": name, "arguments": json.dumps(arguments)}
    return call | {"namespace": namespace}


def shell_call(tools, command):
    name = next(name for name in tools if name.lower() in SHELLS)
    arguments = {SHELLS[name.lower()]: command}
    if name == "exec_command":
        arguments["yield_time_ms"] = 1500
    return call_of(name, arguments, tools[name])


def decide(request):
    """The words of the reply, and its call if it makes one."""
    tools = dict(tools_of(request))
    history = request.get("messages") or request["input"]
    if said := DREAMT.search(text_of(history)):
        return json.dumps({"kind": "rule", "text": said[1], "quotes": [said[1]]}), None
    later = [it for message in history for it in LATER.findall(text_of(message))]
    if 0 < (done := sum(map(is_result, history))) <= len(later):
        return "I will go on.", shell_call(tools, later[done - 1])
    for message in reversed(history):
        if is_result(message):
            if running := RUNNING.search(text_of(message)):
                poll = {"session_id": int(running[1]), "chars": "", "yield_time_ms": 5000}
                return "I will wait.", call_of("write_stdin", poll)
            return f"It said: {text_of(message).strip()[-200:]}", None
        order = ORDER.search(text_of(message)) if message.get("role") == "user" else None
        if order and tools:
            if order[1] == "run":
                return "I will look.", shell_call(tools, order[2])
            # OpenCode 2 offers MCP tools only to scripts.
            name = next((name for name in tools if name.endswith("loom_search")), "execute")
            arguments = {"query": order[2]}
            if name == "execute":
                arguments = {"code": f"return tools.loom.loom_search({json.dumps(arguments)})"}
            return "I will look.", call_of(name, arguments, tools.get(name))
        if message.get("role") == "assistant":
            break
    return "Noted.", None


def messages(words, call):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{next(numbers)}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": message | {"model": "scripted", "usage": usage}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": words})]
    if call:
        use = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        blocks.append((use, {"type": "input_json_delta", "partial_json": call["arguments"]}))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if call else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def completions(words, call):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}

    yield chunk({"role": "assistant", "content": words})
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        called = {"index": 0, "id": call["id"], "type": "function", "function": function}
        yield chunk({"tool_calls": [called]})
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    yield chunk({}, "tool_calls" if call else "stop") | {"usage": usage}


def responses(words, call):
    response = {"id": f"resp_{next(numbers)}"}
    yield {"type": "response.created", "response": response}
    content = [{"type": "output_text", "text": words, "annotations": []}]
    said = {"type": "message", "id": f"msg_{next(numbers)}", "role": "assistant"}
    yield {"type": "response.output_item.done", "item": said | {"content": content}}
    if call:
        item = call | {"type": "function_call", "id": f"fc_{next(numbers)}", "call_id": call["id"]}
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def gemini(words, call):
    parts = [{"text": words}]
    if call:
        arguments = json.loads(call["arguments"])
        parts.append({"functionCall": {"id": call["id"], "name": call["name"], "args": arguments}})
    reply = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    yield {"candidates": [reply], "usageMetadata": usage}


def from_gemini(request):
    """The same request, in the form of the others."""

    def message(content):
        results = [it["functionResponse"] for it in content["parts"] if "functionResponse" in it]
        if results:
            return {"role": "tool", "content": "".join(results[0]["response"].values())}
        return {"role": content["role"].replace("model", "assistant"), "content": content["parts"]}

    tools = [it for tool in request.get("tools", []) for it in tool.get("functionDeclarations", [])]
    return {"messages": list(map(message, request["contents"])), "tools": tools, "stream": True}


def whole(protocol, words, call):
    """The reply to a request that does not stream."""
    events = list(protocol(words, call))
    if protocol is responses:
        output = [it["item"] | {"status": "completed"} for it in events if "item" in it]
        return events[-1]["response"] | {"object": "response", "model": "m", "output": output}
    if protocol is messages:
        return events[0]["message"] | {"content": [{"type": "text", "text": words}]}
    message = {key: it for event in events for key, it in event["choices"][0]["delta"].items()}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    return events[-1] | {"object": "chat.completion", "created": 0, "choices": [choice]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocols = {"messages": messages, "completions": completions, "responses": responses}
        protocol = protocols.get(self.path.split("?")[0].rsplit("/", 1)[1])
        if ":streamGenerateContent" in self.path:
            protocol, request = gemini, from_gemini(request)
        if not protocol or not (request.get("stream") or self.server.answers_whole):
            self.send_error(404)
            return
        self.server.requests.append(request)
        if "break down" in json.dumps((request.get("messages") or request["input"])[-3:]):
            error = {"type": "invalid_request_error", "message": "the model has broken down"}
            self.answer(400, {"type": "error", "error": error})
            return
        if not request.get("stream"):
            self.answer(200, whole(protocol, *decide(request)))
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(*decide(request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            self.server.gate.wait()
        if protocol is completions:
            self.wfile.write(b"data: [DONE]\n\n")

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    def __init__(self, answers_whole=False):
        super().__init__(("127.0.0.1", 0), Handler)
        # A runtime's requests that do not stream are its own chores, such as naming a session.
        self.answers_whole = answers_whole
        self.requests = []
        # While this is clear, a reply stalls after its first event.
        self.gate = threading.Event()
        self.gate.set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def last_result(self):
        requests = [request.get("messages") or request["input"] for request in self.requests]
        return json.dumps([it for messages in requests for it in messages if is_result(it)][-1])
