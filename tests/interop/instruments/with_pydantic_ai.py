from common import PROMPT, shell
from pydantic_ai import Agent

Agent.instrument_all()
agent = Agent("openai-chat:m", instructions="Be brief.", tools=[shell])
agent.run_sync(PROMPT)
