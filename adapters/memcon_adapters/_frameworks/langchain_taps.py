"""Seeing what LangChain really sends and runs, from any place in the list of middleware.

LangChain lets no middleware ask to be innermost, and those listed after ours still redact messages,
edit calls and read the user's question. So we stand at the model, and listen at the tool.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import fields
from functools import cache
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp

from memcon_adapters._frameworks import Call

Send = Callable[..., Awaitable[Any]]
"""Is given the bound model and the arguments of its `ainvoke`, and returns the reply."""


def tapped(request: ModelRequest[Any], send: Send) -> ModelRequest[Any]:
    """Return the request, with the call that the agent makes of its model left to `send`."""
    values = {field.name: getattr(request, field.name) for field in fields(ModelRequest)}
    values["model"] = _TappedModel(request.model, send)
    return _TappedRequest(**values)


class _TappedRequest(ModelRequest[Any]):
    def override(self, **overrides: Any) -> ModelRequest[Any]:
        """Keep the tap on a model that a router or a fallback chooses."""
        model = overrides.get("model")
        tap: Any = self.model
        if model is not None and type(model) is not _TappedModel and type(tap) is _TappedModel:
            overrides["model"] = _TappedModel(model, tap.send)
        return super().override(**overrides)


class _TappedModel:
    """Passes for the model. An agent binds it before it calls it, and only such a call is tapped.

    So middleware that asks the same model something of its own reaches it directly.
    """

    def __init__(self, model: Any, send: Send, *, is_bound: bool = False) -> None:
        self.__dict__.update(_model=model, send=send, _is_bound=is_bound)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # Middleware tells providers apart with `isinstance`.
        return self._model.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._model, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._model == other)

    def __or__(self, other: object) -> Any:
        return self._model | other

    def bind(self, **settings: Any) -> "_TappedModel":
        return _TappedModel(self._model.bind(**settings), self.send, is_bound=True)

    def bind_tools(self, *tools: Any, **settings: Any) -> "_TappedModel":
        return _TappedModel(self._model.bind_tools(*tools, **settings), self.send, is_bound=True)

    async def ainvoke(self, input: Any, *arguments: Any, **settings: Any) -> Any:
        if self._is_bound:
            return await self.send(self._model, input, *arguments, **settings)
        return await self._model.ainvoke(input, *arguments, **settings)


def unstreamed(config: RunnableConfig | None, sent: list[Any], plain: list[Any]) -> RunnableConfig:
    """Return the config of a model call whose streamed events show `plain` in the place of `sent`.

    `astream_events` gives out each call's input, and front ends pass that to the browser. Tracers
    stay on the server, so they still see what was sent.
    """
    config = ensure_config(config)
    manager = config.get("callbacks")
    if sent == plain or not isinstance(manager, BaseCallbackManager):
        return config

    def blind(handler: Any) -> Any:
        streams = hasattr(handler, "tap_output_aiter")
        if not (streams and type(handler).__module__.startswith("langchain_core.")):
            return handler
        twin = copy(handler)
        model_start, chain_start = handler.on_chat_model_start, handler.on_chain_start

        async def on_chat_model_start(model: Any, lists: Any, **details: Any) -> None:
            await model_start(model, [plain for _ in lists], **details)

        async def on_chain_start(chain: Any, input: Any, **details: Any) -> None:
            await chain_start(chain, plain if input is sent else input, **details)

        twin.on_chat_model_start, twin.on_chain_start = on_chat_model_start, on_chain_start
        return twin

    twins = {id(h): blind(h) for h in (*manager.handlers, *manager.inheritable_handlers)}
    manager = manager.copy()
    manager.handlers = [twins[id(handler)] for handler in manager.handlers]
    manager.inheritable_handlers = [twins[id(h)] for h in manager.inheritable_handlers]
    return {**config, "callbacks": manager}


class Watch(BaseCallbackHandler):
    """What a tool was last given for one call, and what it raised."""

    run_inline = True

    def __init__(self, call_id: str) -> None:
        self.call: Call | None = None
        self.error: BaseException | None = None
        self._call_id = call_id
        self._run_id: object = None

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        if details.get("tool_call_id") == self._call_id and details.get("inputs") is not None:
            self.call = Call.of(serialized["name"], details["inputs"])
            self.error, self._run_id = None, details["run_id"]

    def on_tool_error(self, error: BaseException, **details: Any) -> None:
        if details["run_id"] == self._run_id and not isinstance(error, GraphBubbleUp):
            self.error = error

    @property
    def ignore_chat_model(self) -> bool:
        return True

    @property
    def ignore_llm(self) -> bool:
        return True


@contextmanager
def watching(call_id: str) -> Iterator[Watch]:
    variable, watch = _watch_variable(), Watch(call_id)
    token = variable.set(watch)
    try:
        yield watch
    finally:
        variable.reset(token)


@cache
def _watch_variable() -> ContextVar[BaseCallbackHandler | None]:
    variable: ContextVar[BaseCallbackHandler | None] = ContextVar("memcon_watch", default=None)
    register_configure_hook(variable, inheritable=False)
    return variable
