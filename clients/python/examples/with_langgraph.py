"""A LangGraph graph whose model has a memory. Usage: with_langgraph.py PROMPT"""

import sys

from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from loom_fabric import Loom
from loom_fabric.langgraph import with_memory


def shell(command: str) -> str:
    """Runs a command."""
    return f"no answer to {command}"


loom = Loom(entity="support", project="shop")
model = with_memory(init_chat_model("openai:gpt-4.1").bind_tools([shell]), loom)

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([shell]))
graph.add_edge(START, "model").add_edge("tools", "model")
graph.add_conditional_edges("model", tools_condition)

state = graph.compile().invoke(
    {"messages": [sys.argv[1]]},  # type: ignore[call-overload]
    {"configurable": {"thread_id": "chat-1", "user_id": "u-1042"}},
)
print(state["messages"][-1].text)
