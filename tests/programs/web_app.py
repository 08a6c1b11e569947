"""A server that keeps every output. `asgi` is for uvicorn and `wsgi` for gunicorn."""

import os

from serving import feed, load

session, kept = load(), []


def answer():
    kept.append(session.run(None, feed())[0])  # here
    return str(os.getpid()).encode()


def wsgi(environment, start_response):
    start_response("200 OK", [])
    return [answer()]


async def asgi(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": answer()})
