from agents import Agent, Runner, function_tool
from common import PROMPT, shell
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

OpenAIAgentsInstrumentor().instrument()
Runner.run_sync(Agent("Assistant", instructions="Be brief.", tools=[function_tool(shell)]), PROMPT)
