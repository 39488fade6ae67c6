"""What the adapters for LangGraph and for LangChain's agents share."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from ._adapter import Adapter
from ._client import Loom


def scoped(adapter: Adapter, config: RunnableConfig) -> Loom:
    """The client for a run's thread and end user."""
    given = config.get("configurable", {})
    return adapter.scoped(given.get("thread_id"), given.get("user_id"))


def plain(messages: Sequence[object]) -> list[dict[str, Any]]:
    """Only what is recorded of each, since its other fields need not be JSON."""
    fields = ("type", "role", "tool_calls", "tool_call_id", "status")
    return [
        {"content": it.text} | {key: getattr(it, key) for key in fields if hasattr(it, key)}
        if isinstance(it, BaseMessage)
        # A structured output.
        else {"role": "assistant", "content": str(it)}
        for it in messages
    ]


def with_lens(system: BaseMessage | None, lens: str) -> SystemMessage:
    """One message, since some providers take no second system message."""
    content = system.content if system else ""
    if isinstance(content, str):
        return SystemMessage(f"{content}\n\n{lens}".strip())
    return SystemMessage([*content, {"type": "text", "text": lens}])
