"""An ASGI application under uvicorn. Usage: asgi.py SOCKET asyncio|uvloop"""
import asyncio
import sys
import time

import uvicorn


async def load_user():
    await asyncio.sleep(0.003)


async def ask_backend():
    await asyncio.sleep(0.3)


def convert():
    time.sleep(0.3)


async def render():
    time.sleep(0.4)  # noqa: ASYNC251


async def read_price():
    lock = asyncio.Lock()
    await lock.acquire()
    asyncio.get_running_loop().call_later(0.3, lock.release)
    async with lock:
        pass


async def application(scope, receive, send):
    if scope["path"] == "/gather":
        await asyncio.gather(load_user(), ask_backend())
    elif scope["path"] == "/thread":
        await asyncio.to_thread(convert)
    elif scope["path"] == "/price":
        await read_price()
    elif scope["path"] == "/hog":
        await asyncio.create_task(render())
    else:
        await load_user()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})


uvicorn.run(application, uds=sys.argv[1], loop=sys.argv[2], lifespan="off", log_level="warning")
