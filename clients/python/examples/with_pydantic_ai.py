"""A Pydantic AI agent with a memory. Usage: with_pydantic_ai.py PROMPT"""

import sys

from loom_fabric import Loom
from loom_fabric.pydantic_ai import LoomMemory
from pydantic_ai import Agent


def shell(command: str) -> str:
    """Runs a command."""
    return f"no answer to {command}"


loom = Loom(entity="support", project="shop")
agent = Agent(
    "openai:gpt-4.1", instructions="Be brief.", tools=[shell], capabilities=[LoomMemory(loom)]
)
print(agent.run_sync(sys.argv[1], conversation_id="chat-1", metadata={"user_id": "u-1042"}).output)
