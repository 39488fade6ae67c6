from common import PROMPT, shell
from langchain.agents import create_agent
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()
agent = create_agent("openai:m", tools=[shell], system_prompt="Be brief.")
agent.invoke({"messages": [("user", PROMPT)]}, {"configurable": {"thread_id": "c1"}})
