"""What a kind of backend declares agrees with its class."""

import pytest

from service.backends.base import RelayRequest
from service.backends.context import CallContext
from service.backends.gateway import Gateway
from service.config.backends import BackendConfig
from service.config.kinds import KINDS


def backend_config(kind, url="http://127.0.0.1:1"):
    return BackendConfig(kind=kind, **({"url": url, "model": "m"} if KINDS[kind].remote else {}))


@pytest.mark.parametrize("kind", KINDS)
async def test_a_kind_has_a_relay_exactly_where_it_declares_one(kind):
    backend = Gateway("main", backend_config(kind), None).backend
    await backend.close()
    assert (backend.relay is not None) == KINDS[kind].relays


async def test_a_relay_passes_the_body_on_unchanged(upstream):
    gateway = Gateway("main", backend_config("systemone", upstream.url), None)
    body = b'{"state": "urgent",  "questions": {"urgent": {"type": "noul"}}}'
    request = RelayRequest(body, b'"urgent"', 1)
    response = await gateway.call(gateway.backend.relay.send, request, CallContext.within(60))
    await gateway.backend.close()
    assert (upstream.raw_bodies, response.reply.status, response.input_tokens) == ([body], 200, 100)


@pytest.mark.parametrize(("kind", "same"), [("jev", True), ("laya", True), ("systemone", False)])
def test_one_name_on_two_servers_is_one_model_only_where_names_are_global(kind, same):
    here, there = (backend_config(kind, f"http://127.0.0.1:{port}") for port in (1, 2))
    assert (here.has_same_model(here), here.has_same_model(there)) == (True, same)
