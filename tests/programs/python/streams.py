"""A server with only asyncio's streams, whose requests make calls to itself. Usage: streams.py SOCKET"""
import asyncio
import sys

running = set()


async def ask_backend(delay):
    reader, writer = await asyncio.open_unix_connection(sys.argv[1])
    await asyncio.sleep(0.005)
    writer.write(b"GET /backend?%f HTTP/1.1\r\n\r\n" % delay)
    await reader.read(4096)
    writer.close()


async def serve(reader, writer):
    # The loop holds a task only weakly.
    running.add(asyncio.current_task())
    while head := await reader.read(4096):
        target = head.split()[1]
        if target.startswith(b"/backend"):
            await asyncio.sleep(float(target[9:]))
        else:
            await ask_backend(0.3 if target == b"/slow" else 0.001)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    writer.close()
    running.discard(asyncio.current_task())


async def main():
    await (await asyncio.start_unix_server(serve, sys.argv[1])).serve_forever()


asyncio.run(main())
