"""An agent of the OpenAI Agents SDK with a memory. Usage: with_openai_agents.py PROMPT"""

import sys

from agents import Agent, Runner, function_tool
from loom_fabric import Loom
from loom_fabric.openai_agents import with_memory


@function_tool
def shell(command: str) -> str:
    """Runs a command."""
    return f"no answer to {command}"


loom = Loom(entity="support", project="shop")
agent = Agent("Support", instructions="Be brief.", tools=[shell])
customer = loom.scoped(user_id="u-1042", session_id="chat-1")
print(Runner.run_sync(agent, sys.argv[1], **with_memory(customer)).final_output)
