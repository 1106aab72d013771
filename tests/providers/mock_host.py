"""A provider that says exactly what a test tells it to, for answers that DeepSeek would never give."""

import json

from aiohttp import web

USAGE = {"prompt_tokens": 30, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 10}}


def delta(content, finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": {"content": content}, "finish_reason": finish_reason}], **fields}


def whole(content="Well met.", **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": USAGE, **fields}


def events(*chunks):
    lines = [chunk if isinstance(chunk, str) else json.dumps(chunk) for chunk in chunks]
    return "".join(f"data: {line}\n\n" for line in lines)


class MockHost:
    """Gives its queued answers in turn, and then a plain reply."""

    def __init__(self):
        self.url = ""
        self.paths, self.headers, self.bodies = [], [], []
        self._answers = []

    def answer(self, body, status=200, content_type="application/json", headers=None):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        self._answers.append(web.Response(body=data, status=status, content_type=content_type, headers=headers))

    def stream(self, *chunks):
        self.answer(events(*chunks), content_type="text/event-stream")

    def app(self):
        app = web.Application()
        app.router.add_post("/{path:.*}", self._serve)
        return app

    async def _serve(self, request):
        self.paths.append(request.path)
        self.headers.append(request.headers)
        self.bodies.append(await request.json())
        return self._answers.pop(0) if self._answers else web.json_response(whole())
