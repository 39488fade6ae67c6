"""A loop of one's own around OpenAI's SDK. The argument is the instrumentation's module."""

import importlib
import json
import sys

from common import PROMPT, shell
from openai import OpenAI

importlib.import_module(sys.argv[1]).OpenAIInstrumentor().instrument()
tools = [{"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}}]
messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
while True:
    completion = OpenAI().chat.completions.create(model="m", messages=messages, tools=tools)
    message = completion.choices[0].message
    if not message.tool_calls:
        break
    [call] = message.tool_calls
    result = shell(**json.loads(call.function.arguments))
    messages += [message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]
