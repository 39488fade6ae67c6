"""Memory for a model in a LangGraph graph."""

from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import (
    BaseMessage,
    SystemMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from ._adapter import Adapter
from ._async_client import AsyncLoom, in_thread
from ._client import Loom
from ._langchain import plain, scoped, with_lens

ChatModel = Runnable[LanguageModelInput, Any]


def with_memory(model: ChatModel, loom: Loom | AsyncLoom) -> ChatModel:
    """A chat model that is given its lens, and whose prompts, tool calls and replies are recorded.

    Bind its tools first. The session is the run's `thread_id`, and the end user the `user_id` in its
    context or its `configurable`.
    """
    adapter = Adapter(loom, "langgraph")

    def invoke(given: LanguageModelInput, config: RunnableConfig, **options: Any) -> Any:
        client, messages = scoped(adapter, config), _messages(given)
        reply = model.invoke(
            _told(messages, adapter.lens(client, plain(messages))), config, **options
        )
        adapter.record(client, plain(messages), plain([reply]))
        return reply

    async def ainvoke(given: LanguageModelInput, config: RunnableConfig, **options: Any) -> Any:
        client, messages = scoped(adapter, config), _messages(given)
        lens = await in_thread(adapter.lens, client, plain(messages))
        reply = await model.ainvoke(_told(messages, lens), config, **options)
        await in_thread(adapter.record, client, plain(messages), plain([reply]))
        return reply

    return RunnableLambda(invoke, ainvoke, name="with_memory")


def _messages(given: LanguageModelInput) -> list[BaseMessage]:
    if isinstance(given, PromptValue):
        return given.to_messages()
    return convert_to_messages([given] if isinstance(given, str | BaseMessage) else given)


def _told(messages: list[BaseMessage], lens: str) -> list[BaseMessage]:
    if not lens:
        return messages
    if messages and isinstance(messages[0], SystemMessage):
        return [with_lens(messages[0], lens), *messages[1:]]
    return [with_lens(None, lens), *messages]
