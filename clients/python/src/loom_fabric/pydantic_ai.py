"""Memory for a Pydantic AI agent."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import RunContext, messages
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from ._adapter import Adapter
from ._async_client import AsyncLoom, in_thread
from ._client import Loom


class LoomMemory(AbstractCapability[Any]):
    """Gives the model its lens, and records its prompts, tool calls and replies.

    The session is the client's, or else the run's conversation. The run's `metadata` may have a `user_id`.
    """

    def __init__(self, loom: Loom | AsyncLoom) -> None:
        super().__init__()
        self._adapter = Adapter(loom, "pydantic-ai")

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        history = list(_plain(request_context.messages))
        if lens := await in_thread(self._adapter.lens, self._scoped(ctx), history):
            # Only in this request. Instructions would be kept in the history, out of reach of an erasure.
            told = messages.ModelRequest([messages.SystemPromptPart(lens)])
            request_context.messages = [told, *request_context.messages]
        return request_context

    async def after_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        response: messages.ModelResponse,
    ) -> messages.ModelResponse:
        request, reply = list(_plain(request_context.messages)), list(_plain([response]))
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        answers = (it.args_as_json_str() for it in response.tool_calls if it.tool_name in outputs)
        reply += [{"role": "assistant", "content": answer} for answer in answers]
        await in_thread(self._adapter.record, self._scoped(ctx), request, reply)
        return response

    def _scoped(self, ctx: RunContext[Any]) -> Loom | None:
        return self._adapter.scoped(ctx.conversation_id, (ctx.metadata or {}).get("user_id"))


def _plain(history: Sequence[messages.ModelMessage]) -> Iterator[dict[str, Any]]:
    for message in history:
        if isinstance(message, messages.ModelResponse):
            calls = [
                {"id": it.tool_call_id, "name": it.tool_name, "arguments": it.args_as_json_str()}
                for it in message.tool_calls
            ]
            yield {"role": "assistant", "content": message.text, "tool_calls": calls}
        else:
            yield from filter(None, map(_plain_part, message.parts))


def _plain_part(part: messages.ModelRequestPart) -> dict[str, Any] | None:
    match part:
        case messages.UserPromptPart(content=content):
            texts = [content] if isinstance(content, str) else content
            return {"role": "user", "content": [it for it in texts if isinstance(it, str)]}
        case messages.ToolReturnPart():
            output, has_failed = part.model_response_str(), part.outcome != "success"
        case messages.RetryPromptPart(tool_name=str()):
            output, has_failed = part.model_response(), True
        case _:
            return None
    result = {"tool_call_id": part.tool_call_id, "content": output, "is_error": has_failed}
    return {"role": "tool", **result}
