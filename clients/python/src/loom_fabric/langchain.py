"""Memory for an agent from LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langgraph.config import get_config

from ._adapter import Adapter
from ._async_client import AsyncLoom, in_thread
from ._client import Loom
from ._langchain import plain, scoped, with_lens


class LoomMiddleware(AgentMiddleware[Any, Any]):
    """Gives the model its lens, and records its prompts, tool calls and replies.

    The session is the run's `thread_id`, and the end user the `user_id` in its context or its `configurable`.
    """

    def __init__(self, loom: Loom | AsyncLoom) -> None:
        self._adapter = Adapter(loom, "langgraph")

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        loom, messages = scoped(self._adapter, get_config()), plain(request.messages)
        response = handler(_told(request, self._adapter.lens(loom, messages)))
        self._adapter.record(loom, messages, _reply(response))
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        loom, messages = scoped(self._adapter, get_config()), plain(request.messages)
        response = await handler(
            _told(request, await in_thread(self._adapter.lens, loom, messages))
        )
        await in_thread(self._adapter.record, loom, messages, _reply(response))
        return response


def _told(request: ModelRequest[Any], lens: str) -> ModelRequest[Any]:
    return (
        request.override(system_message=with_lens(request.system_message, lens))
        if lens
        else request
    )


def _reply(response: ModelResponse[Any]) -> list[dict[str, Any]]:
    structured = response.structured_response
    return plain(response.result[:1] if structured is None else [structured])
