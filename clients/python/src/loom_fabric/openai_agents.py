"""Memory for a run of the OpenAI Agents SDK."""

import inspect
from dataclasses import replace
from typing import Any, TypedDict

from agents import Agent, ModelResponse, RunConfig, RunContextWrapper, RunHooks, TResponseInputItem
from agents.run import CallModelData, ModelInputData

from ._adapter import Adapter
from ._async_client import AsyncLoom, in_thread
from ._client import Loom
from ._queue import new_id

_TOOL_ERROR = "An error occurred while running the tool"


class RunOptions(TypedDict):
    """Arguments for `Runner.run`."""

    hooks: RunHooks[Any]
    run_config: RunConfig


def with_memory(loom: Loom | AsyncLoom, run_config: RunConfig | None = None) -> RunOptions:
    """Gives each agent of one run its lens, and records the run's prompts, tool calls and replies.

    Call it for each run, as in `Runner.run(agent, prompt, **with_memory(loom))`. The session is the client's, or else the
    `group_id` of your `run_config`, or else a new one.
    """
    config, adapter = run_config or RunConfig(), Adapter(loom, "openai-agents")
    client = adapter.scoped(config.group_id or new_id())

    async def add_lens(call: CallModelData[Any]) -> ModelInputData:
        own = config.call_model_input_filter
        filtered = own(call) if own else call.model_data
        given = await filtered if inspect.isawaitable(filtered) else filtered
        lens = await in_thread(adapter.lens, client, given.input)
        instructions = "\n\n".join(filter(None, [given.instructions, lens]))
        return replace(given, instructions=instructions or None)

    hooks = _Recorder(adapter, client)
    return {"hooks": hooks, "run_config": replace(config, call_model_input_filter=add_lens)}


class _Recorder(RunHooks[Any]):
    def __init__(self, adapter: Adapter, loom: Loom | None) -> None:
        self._adapter, self._loom = adapter, loom
        # A handoff may give the next agent the same prompt again.
        self._run = new_id()
        self._request: list[TResponseInputItem] = []
        # With `previous_response_id`, a request has results without their calls.
        self._calls: list[TResponseInputItem] = []

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        self._request = list(input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        request, reply = [*self._calls, *map(_judged, self._request)], response.to_input_items()
        self._calls = [it for it in reply if it.get("type") == "function_call"]
        await in_thread(self._adapter.record, self._loom, request, reply, self._run)


def _judged(item: TResponseInputItem) -> object:
    """Only its words show that a tool has raised."""
    return {**item, "is_error": True} if str(item.get("output")).startswith(_TOOL_ERROR) else item
