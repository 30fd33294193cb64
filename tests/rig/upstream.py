import asyncio
import inspect
import io
import json
import random
import re
import threading

from aiohttp import web
from multipart import MultipartParser, parse_options_header

ROUTES = ("systemone", "chat/completions", "decisions")


def words(text):
    return set(re.findall(r"[a-z0-9]+", str(text).lower()))


def by_keyword(state, question):
    """Options that share a word with the input take nearly all the probability."""
    weights = {
        key: 1 + 60 * len(words(state) & words(f"{key} {description}"))
        for key, description in question["criteria"].items()
    }
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


def answering(model=by_keyword, version="fake-1", **extra):
    """A whole reply, from a function that answers one Choice. A yes/no question gets a yes where
    the input has its id as a word."""

    def respond(body):
        answers = {
            name: {"type": "choice", "probabilities": model(body["state"], question)}
            if question["type"] == "choice"
            else {"type": "noul", "noul": 0.95 if name in words(body["state"]) else 0.02}
            for name, question in body["questions"].items()
        }
        return {"model": version, "answers": answers, "usage": {"input_tokens": 100}, **extra}

    return respond


async def read_form(request):
    """Its JSON, with the other parts under "parts"."""
    boundary = parse_options_header(request.headers["content-type"])[1]["boundary"]
    first, *others = MultipartParser(io.BytesIO(await request.read()), boundary, spool_limit=2**26)
    return json.loads(first.raw) | {"parts": {part.name: part.raw for part in others}}


class Upstream:
    """A model's server in a thread. `respond` takes a body, and may be async."""

    def __init__(self, host="127.0.0.1", tls=None):
        self.reset()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.port = self._run(self._start(host, tls))
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}/v1/systemone"
        self.base_url = self.url.removesuffix("/systemone")

    def reset(self):
        self.respond = answering()
        self.health = {}
        self.bodies = []
        self.raw_bodies = []
        self.requests = []

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def questions(self):
        return [question for body in self.bodies for question in body["questions"].values()]

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, host, tls):
        app = web.Application(client_max_size=2**26)
        app.add_routes([web.post(f"/v1/{route}", self._answer) for route in ROUTES])
        app.router.add_get("/health", self._health)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, host, 0, backlog=2048, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    async def _health(self, request):
        return (
            self.health if isinstance(self.health, web.Response) else web.json_response(self.health)
        )

    async def _answer(self, request):
        self.raw_bodies.append(await request.read())
        is_form = request.content_type == "multipart/form-data"
        body = await (read_form(request) if is_form else request.json())
        self.bodies.append(body)
        self.requests.append(request)
        wants_request = len(inspect.signature(self.respond).parameters) == 2
        reply = self.respond(body, request) if wants_request else self.respond(body)
        if inspect.isawaitable(reply):
            reply = await reply
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)


def favouring_first(state, question):
    """For inputs that say "biased", the option shown first wins."""
    if "biased" not in words(state):
        return by_keyword(state, question)
    first, *others = question["criteria"]
    return {first: 0.9} | dict.fromkeys(others, 0.1 / len(others))


def noisy(state, question):
    weights = {key: random.random() for key in question["criteria"]}
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


def after(seconds, respond):
    async def late(body):
        await asyncio.sleep(seconds)
        return respond(body)

    return late


async def drip(body, request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b" ")
        await asyncio.sleep(0.05)
