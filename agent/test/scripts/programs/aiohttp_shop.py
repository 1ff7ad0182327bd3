"""An aiohttp service whose tasks wait for ever. With HEALTHY set, they time out."""

import asyncio
import contextlib
import os
import sys

from aiohttp import web

PATIENCE = 0.5 if "HEALTHY" in os.environ else None
waiting: set[asyncio.Task[None]] = set()


async def await_reply(turn: int) -> None:
    request = [f"{turn} {n}" * 20 for n in range(600)]  # leaks: tasks
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(asyncio.Event().wait(), PATIENCE)
    request.clear()


async def tasks(request: web.Request) -> web.Response:
    task = asyncio.create_task(await_reply(1000 + int(request.match_info["turn"])))
    waiting.add(task)
    task.add_done_callback(waiting.discard)
    return web.Response(text="ok")


async def work(request: web.Request) -> web.Response:
    return web.json_response([{"path": request.path, "number": n} for n in range(300)])


app = web.Application()
app.add_routes([web.get("/work/{turn}", work), web.get("/tasks/{turn}", tasks)])
host, port = sys.argv[1].split(":")
web.run_app(app, host=host, port=int(port), print=lambda *_: None)
