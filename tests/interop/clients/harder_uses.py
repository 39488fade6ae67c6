"""Runs in the frameworks' own Python, and asserts what the adapters store."""

import asyncio
import os
from dataclasses import dataclass

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from loom_fabric import AsyncLoom, Loom
from loom_fabric import openai_agents as for_agents
from loom_fabric.langchain import LoomMiddleware
from loom_fabric.langgraph import with_memory
from loom_fabric.pydantic_ai import LoomMemory
from pydantic_ai.models.test import TestModel


@dataclass
class Customer:
    user_id: str


def said(loom, **filters):
    return [str(it) for it in loom.entries(source=loom._settings.entity, order="asc", **filters)]


# The user is in LangChain's context, and a run that then has none is not stored for all to read.
loom = Loom("context")
agent = create_agent("openai:m", middleware=[LoomMiddleware(loom)], context_schema=Customer)
agent.invoke({"messages": ["My door code is 4711"]}, context=Customer("a"))
agent.invoke({"messages": ["And my safe's is 0815"]})
assert (said(loom, user_id="a"), said(loom)) == (["My door code is 4711", "Noted."], [])

# Two models answer in turn.
loom = Loom("two")
model = with_memory(FakeListChatModel(responses=["A", "B"]), loom)
model.invoke(["Hello", model.invoke(["Hello"], stop=["x"])])
assert said(loom) == ["Hello", "A", "B"]

# A structured answer is a reply, and the history keeps no lens.
loom = Loom("structured")
result = pydantic_ai.Agent(
    TestModel(), output_type=Customer, capabilities=[LoomMemory(loom)]
).run_sync("Who?")
assert said(loom) == ["Who?", '{"user_id":"a"}']
assert b"loom-memory" not in result.all_messages_json()


# A tool that raises has failed.
@agents.function_tool
def shell(command: str) -> str:
    """Runs a command."""
    raise ValueError(command)


loom = Loom("raising")
agents.Runner.run_sync(agents.Agent("a", tools=[shell]), "run: x", **for_agents.with_memory(loom))
assert loom.entries(source="raising", event_type="tool_call")[0].context["failed"]

# A forked child can use what its parent has used.
loom = AsyncLoom("forking")
asyncio.run(loom.record([{"role": "user", "content": "parent"}]))
if not (child := os.fork()):
    asyncio.run(loom.record([{"role": "user", "content": "child"}]))
    os._exit(0)
os.waitpid(child, 0)
assert said(loom.sync) == ["parent", "child"]
