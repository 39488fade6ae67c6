"""What the adapters for LangGraph and for LangChain's agents share."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from ._adapter import Adapter
from ._client import Loom
from ._json import encode


def scoped(adapter: Adapter, config: RunnableConfig) -> Loom | None:
    """The client for a run's thread, and for the end user in its context or its `configurable`."""
    given = config.get("configurable", {})
    try:
        context = getattr(get_runtime(), "context", None)
    except RuntimeError:
        # The model is called outside a graph.
        context = None
    user = (
        context.get("user_id")
        if isinstance(context, Mapping)
        else getattr(context, "user_id", None)
    )
    return adapter.scoped(given.get("thread_id"), given.get("user_id") if user is None else user)


def plain(messages: Sequence[object]) -> list[dict[str, Any]]:
    return [_plain(it) for it in messages]


def _plain(message: object) -> dict[str, Any]:
    if not isinstance(message, BaseMessage):
        return {"role": "assistant", "content": encode(message, is_lenient=True).decode()}
    if message.additional_kwargs.get("lc_source") == "summarization":
        return {"role": "system"}
    fields = ("type", "role", "tool_calls", "tool_call_id", "status")
    return {"content": message.text} | {
        it: getattr(message, it) for it in fields if hasattr(message, it)
    }


def with_lens(system: BaseMessage | None, lens: str) -> SystemMessage:
    """One message, since some providers take no second system message."""
    content = system.content if system else ""
    if isinstance(content, str):
        return SystemMessage(f"{content}\n\n{lens}".strip())
    return SystemMessage([*content, {"type": "text", "text": lens}])
