"""A LangChain agent with a memory. Usage: with_langchain.py PROMPT"""

import asyncio
import sys

from langchain.agents import create_agent
from loom_fabric import Loom
from loom_fabric.langchain import LoomMiddleware


def shell(command: str) -> str:
    """Runs a command."""
    return f"no answer to {command}"


loom = Loom(entity="support", project="shop")
agent = create_agent(
    "openai:gpt-4.1", [shell], system_prompt="Be brief.", middleware=[LoomMiddleware(loom)]
)
run = agent.ainvoke(
    {"messages": [{"role": "user", "content": sys.argv[1]}]},
    {"configurable": {"thread_id": "chat-1", "user_id": "u-1042"}},
)
print(asyncio.run(run)["messages"][-1].text)
