"""Makes the calls that the conformance suite asks for. Usage: driver.py [--async] ENTITY"""

import asyncio
import dataclasses
import json
import sys

from loom_fabric import AsyncLoom, Loom, LoomError


async def call_async(method, arguments, fields):
    if method == "tail":
        async with loom.tail(**fields) as tail:
            return await anext(tail)
    return await getattr(loom, method)(*arguments, **fields)


def call(method, arguments, fields):
    global loom
    if method == "scoped":
        loom = loom.scoped(**fields)
        return None
    if isinstance(loom, AsyncLoom):
        return asyncio.run(call_async(method, arguments, fields))
    answer = getattr(loom, method)(*arguments, **fields)
    return next(answer) if method == "tail" else answer


loom = (AsyncLoom if "--async" in sys.argv else Loom)(entity=sys.argv[-1])
for method, text, fields in map(json.loads, sys.stdin):
    try:
        answer = {"ok": call(method, [] if text is None else [text], fields)}
    except LoomError as error:
        answer = {"error": type(error).__name__, "message": str(error)}
    print(json.dumps(answer, default=dataclasses.asdict), flush=True)
