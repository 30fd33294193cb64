"""Where providers depart from OpenAI's API, against stand-ins on a real socket."""

import math

import pytest
from aiohttp import web

from policies.questions import Seed, YesOrNo
from service.backends.base import Call, ModelInput, RelayRequest
from service.backends.connection import read_key
from service.backends.gateway import Gateway
from service.config.backends import BackendConfig
from service.config.loading import load_config
from service.engine.snapshot import load_snapshot
from service.errors import BranchwiseError, UpstreamError
from service.evaluation.live_check import probe
from tests.rig.engine import decide_once, deciding
from tests.rig.files import write_config
from tests.rig.openai import (
    chatting,
    completion,
    deciding_like_openai,
    read_prompt,
    statement,
    stating,
    written,
)
from tests.rig.upstream import answering

CHAT = {"kind": "openai", "model": "m"}
STATED = CHAT | {"probabilities": "stated"}
ONE_CALL = {"rule": "flat", "coherence": 0}


@pytest.fixture
def classify(upstream, tmp_path):
    async def classify(backend=CHAT):
        config = write_config(tmp_path, upstream.base_url, backend=backend, policy=ONE_CALL)
        return await decide_once(config, "a refund")

    return classify


@pytest.fixture
def check_live(upstream):
    async def check_live(backend=CHAT):
        config = BackendConfig(**backend, url=upstream.base_url)
        return "\n".join([line async for line in probe("main", config, 60)])

    return check_live


def refusing(status, message, **error):
    return lambda _: web.json_response({"error": {"message": message, **error}}, status=status)


def letter_of(body, text):
    return next(letter for letter, shown in read_prompt(body)[1].items() if shown == text)


WITHOUT_LOGPROBS = {
    "OpenAI's o-series": refusing(403, "You are not allowed to request logprobs from this model"),
    "gpt-6-astra": refusing(400, "Unsupported value: 'none'", param="reasoning_effort"),
    "OpenAI behind a proxy": refusing(400, "Use 'max_completion_tokens'", param="max_tokens"),
    "Anthropic": lambda _: written("A"),
    "Gemini": lambda _: web.json_response(
        [{"error": {"code": 400, "message": 'Unknown name "logprobs": Cannot find field.'}}],
        status=400,
    ),
    "Vertex": refusing(400, "Unable to submit request because Logprobs is not supported"),
    "OpenRouter": refusing(400, "Provider returned error", metadata={"raw": "no `logprobs` here"}),
    "gpt-oss": lambda _: completion([("<|channel|>", 0.0)]),
}


@pytest.mark.parametrize("provider", WITHOUT_LOGPROBS)
async def test_a_model_without_logprobs_is_told_to_state_them(
    classify, check_live, upstream, provider
):
    upstream.respond = WITHOUT_LOGPROBS[provider]
    for ask in (classify, check_live):
        with pytest.raises(UpstreamError, match='"probabilities: stated"') as raised:
            await ask(CHAT | {"model": "gpt-6", "retries": 0})
        assert "api_key_env" not in str(raised.value)


@pytest.mark.parametrize(
    ("backend", "respond", "advice"),
    [
        (CHAT, refusing(403, "Project does not have access"), "api_key_env"),
        (CHAT, refusing(400, "API key not valid. Please pass a valid API key."), "api_key_env"),
        (CHAT, refusing(400, "Invalid value for 'top_logprobs'"), "lower top_logprobs"),
        (STATED, refusing(400, "Unsupported parameter: 'max_tokens'"), "a null takes it out$"),
        (CHAT, refusing(422, "It does not match the schema"), "model and limits$"),
    ],
)
async def test_other_refusals_get_advice_of_their_own(classify, upstream, backend, respond, advice):
    upstream.respond = respond
    with pytest.raises(UpstreamError, match=advice):
        await classify(backend)


@pytest.mark.parametrize("backend", [CHAT, STATED])
async def test_azures_content_filter_sends_the_input_to_review(classify, upstream, backend):
    upstream.respond = refusing(400, "The response was filtered", code="content_filter")
    reply = await classify(backend)
    assert (reply.label, reply.reason, len(upstream.bodies)) == (None, "refused", 1)


@pytest.mark.parametrize("host", ["openai", "cognitiveservices", "services.ai"])
@pytest.mark.parametrize("path", ["", "/v1", "/openai/v1/", "/openai/v1/chat/completions"])
def test_azure_is_known_by_its_hosts_and_gets_its_path(host, path):
    config = BackendConfig(**CHAT, url=f"https://acme.{host}.azure.com{path}")
    url = f"https://acme.{host}.azure.com/openai/v1/chat/completions"
    assert (config.url, config.server, config.top_logprobs) == (url, "openai", 5)


@pytest.mark.parametrize(
    ("url", "server", "path"),
    [
        ("https://generativelanguage.googleapis.com", "gemini", "/v1beta/openai/chat/completions"),
        ("https://api.anthropic.com", "anthropic", "/v1/chat/completions"),
        ("https://eu.api.openai.com", "openai", "/v1/chat/completions"),
        ("https://acme.services.ai.azure.com/models", None, "/models/chat/completions"),
        ("https://example.com/api.openai.com/v1", None, "/api.openai.com/v1/chat/completions"),
    ],
)
def test_a_host_tells_its_server_and_path(url, server, path):
    config = BackendConfig(**CHAT, url=url)
    assert (config.server, "/" + config.url.split("/", 3)[3]) == (server, path)


@pytest.mark.parametrize("kind", ["openai", "openai-decisions"])
@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://eu.api.openai.com/v1", "sk-secret"),
        ("http://eu.api.openai.com/v1", ""),
        ("https://api.openai.com.example.com/v1", ""),
        ("https://acme.openai.azure.com", ""),
    ],
)
def test_openais_key_is_also_for_its_regional_hosts(monkeypatch, kind, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    assert read_key("main", BackendConfig(kind=kind, model="m", url=url)) == key


@pytest.mark.parametrize("model", ["openai/gpt-6-luna", "ft:gpt-5.4-mini:acme::9abc"])
def test_a_model_is_known_behind_a_prefix(model):
    behind = BackendConfig(kind="openai", model=model, url="http://127.0.0.1:4000")
    assert behind.wire_settings == BackendConfig(kind="openai", model="gpt-6-luna").wire_settings


RESPONDERS = {
    "openai": chatting(),
    "openai-decisions": deciding_like_openai,
    "systemone": answering(),
}


@pytest.mark.parametrize("kind", RESPONDERS)
async def test_a_rate_limit_in_the_body_of_a_200_is_retried(classify, upstream, kind):
    limited = {"error": {"code": 429, "message": "Rate limit exceeded"}}
    upstream.respond = lambda body: RESPONDERS[kind](body) if upstream.bodies[1:] else limited
    assert (await classify({"kind": kind, "model": "m"})).label == "refund"


def failing_midway(**choice):
    reply = written(statement((1, 0.9)))
    reply["choices"][0] |= choice
    return reply


@pytest.mark.parametrize(
    ("reply", "status", "calls"),
    [
        ({"error": {"code": 429, "message": "secret"}}, 503, 2),
        ({"error": {"code": "429"}, "choices": []}, 503, 2),
        ({"error": {"code": 402, "message": "secret"}}, 502, 1),
        ({"error": {"code": 400, "message": "maximum context length is 8192"}}, 413, 1),
        ({"error": "secret"}, 502, 2),
        (failing_midway(error={"code": 429}), 503, 2),
        (failing_midway(finish_reason="error"), 502, 2),
    ],
)
async def test_an_error_in_the_body_of_a_200_counts_as_its_code(
    classify, upstream, reply, status, calls
):
    upstream.respond = lambda _: reply
    with pytest.raises(BranchwiseError) as raised:
        await classify(STATED | {"retries": 1})
    assert (raised.value.status, len(upstream.bodies)) == (status, calls)
    assert "secret" not in str(raised.value)


async def test_sglang_is_sent_the_temperature_that_leaves_logprobs_unscaled(classify, upstream):
    upstream.respond = chatting()
    await classify(CHAT | {"server": "sglang"})
    assert upstream.bodies[0]["temperature"] == 1


async def test_vllm_with_a_mistral_tokenizer_is_sent_no_template_fields_again(upstream, tmp_path):
    refuse = refusing(400, "chat_template is not supported for Mistral tokenizers.")
    upstream.respond = lambda body: (refuse if "chat_template_kwargs" in body else chatting())(body)
    backend = CHAT | {"server": "vllm"}
    config = write_config(tmp_path, upstream.base_url, backend=backend, policy=ONE_CALL)
    async with deciding(config) as decide:
        assert [(await decide(text)).label for text in ("refund", "crash")] == ["refund", "crash"]
        assert ["chat_template_kwargs" in body for body in upstream.bodies] == [True, False, False]


async def test_template_fields_are_kept_if_leaving_them_out_does_not_help(upstream, tmp_path):
    upstream.respond = refusing(400, 'Bad input: "what is chat_template_kwargs?"')
    backend = CHAT | {"server": "vllm"}
    config = write_config(tmp_path, upstream.base_url, backend=backend, policy=ONE_CALL)
    async with deciding(config) as decide:
        with pytest.raises(UpstreamError, match="HTTP 400"):
            await decide("what is chat_template_kwargs?")
        upstream.respond = chatting()
        await decide("refund")
    assert ["chat_template_kwargs" in body for body in upstream.bodies] == [True, False, True]


@pytest.mark.parametrize("space", ["▁", "Ġ"])
async def test_a_raw_token_counts_as_its_letter(classify, upstream, space):
    upstream.respond = lambda body: completion([(space + letter_of(body, "late"), math.log(0.9))])
    reply = await classify()
    assert (reply.label, reply.probability) == ("late", pytest.approx(0.9, abs=1e-4))


@pytest.mark.parametrize(
    "shape",
    [
        lambda sampled, top: {"logprobs": sampled | {"top_logprobs": [top]}},
        lambda sampled, top: {"logprobs": sampled | {"top_logprobs": top}},
        lambda sampled, top: {"logprobs": sampled, "top_logprobs": top},
    ],
)
async def test_togethers_list_is_asked_for_and_read_in_any_place(classify, upstream, shape):
    def respond(body):
        late, slow = letter_of(body, "late"), letter_of(body, "slow")
        top = {late: math.log(0.7), slow: math.log(0.3)}
        return {"choices": [shape({"tokens": [slow], "token_logprobs": [top[slow]]}, top)]}

    upstream.respond = respond
    reply = await classify(CHAT | {"server": "together"})
    assert (reply.label, reply.probability) == ("late", pytest.approx(0.7))
    assert upstream.bodies[0]["logprobs"] == 20


async def test_a_lone_sampled_token_counts_only_if_no_other_can_be_likelier(classify, upstream):
    def sampling(probability):
        def respond(body):
            sampled = {
                "tokens": [letter_of(body, "late")],
                "token_logprobs": [math.log(probability)],
            }
            return {"choices": [{"logprobs": sampled}]}

        return respond

    upstream.respond = sampling(0.7)
    reply = await classify()
    assert (reply.label, reply.probability) == ("late", pytest.approx(0.7))
    upstream.respond = sampling(0.3)
    with pytest.raises(UpstreamError, match="probabilities: stated"):
        await classify(CHAT | {"retries": 0})


def sure_of_weather(state, question):
    return {text: 0.999 if text == "weather" else 0.0005 for text in question["criteria"]}


@pytest.mark.parametrize(
    ("backend", "respond", "warning"),
    [
        (CHAT, lambda _: completion([("A", 0), ("B", -9999)]), '"probabilities: stated"'),
        (CHAT, chatting(sure_of_weather), None),
        (STATED, lambda _: written(statement((1, 1))), "another model"),
        (STATED, stating(), None),
    ],
)
async def test_check_live_notices_a_model_that_is_always_certain(
    check_live, upstream, backend, respond, warning
):
    upstream.respond = respond
    printed = await check_live(backend)
    assert ("all or nothing" in printed) == bool(warning)
    assert (warning or "option order") in printed.splitlines()[-1]


@pytest.mark.parametrize(
    ("backend", "respond", "usage"),
    [
        (CHAT, chatting(), {"prompt_tokens": 90, "completion_tokens": 7, "total_tokens": 97}),
        (STATED, stating(), {"completion_tokens": 7, "total_tokens": 97}),
        # Here the model's reasoning is counted only in the total.
        (STATED, stating(), {"prompt_tokens": 90, "completion_tokens": 2, "total_tokens": 97}),
        (STATED, lambda _: written("", "length"), {"completion_tokens": 7}),
        ({"kind": "openai-decisions"}, deciding_like_openai, {"output_tokens": 7}),
        ({"kind": "systemone"}, answering(), {"output_tokens": 7}),
    ],
)
async def test_output_tokens_are_counted(upstream, backend, respond, usage):
    upstream.respond = lambda body: respond(body) | {"usage": usage}
    opened = Gateway("main", BackendConfig(**backend, url=upstream.base_url), None).backend
    call = Call(ModelInput("Hello"), [YesOrNo("spam", "Is it spam?")], Seed(0, 0), {}, False, 0)
    reply = await opened.answer(call)
    await opened.close()
    assert reply.output_tokens == 7


async def test_a_relayed_requests_output_tokens_are_counted(upstream):
    upstream.respond = answering(usage={"input_tokens": 90, "output_tokens": 7})
    opened = Gateway("main", BackendConfig(kind="systemone", url=upstream.url), None).backend
    reply = await opened.relay.send(RelayRequest(b'{"state": "a", "questions": {}}', b'"a"', 0))
    await opened.close()
    assert (reply.input_tokens, reply.output_tokens) == (90, 7)


@pytest.mark.parametrize(
    ("url", "backend", "variant"),
    [
        ("https://api.openai.com/v1", {"model": "gpt-6-luna"}, "49c248373bc1"),
        ("https://api.deepseek.com", {"probabilities": "logprobs"}, "6a4d8841ab91"),
        ("http://127.0.0.1:4000", {"model": "openai/gpt-4o"}, "4327bdb53dff"),
        ("http://127.0.0.1:8000", {"server": "vllm", "model": "mistral-small"}, "dde5fda92fec"),
        ("http://127.0.0.1:11434", {"limits": {"options": 2}}, "717779708530"),
    ],
)
def test_a_logprobs_config_keeps_the_variant_that_its_certificates_belong_to(
    tmp_path, url, backend, variant
):
    for setting in ({}, {"probabilities": "logprobs"}):
        config = load_config(write_config(tmp_path, url, backend=CHAT | backend | setting))
        assert load_snapshot(config).predictor("support").variant.id == variant


def test_deepseek_is_asked_to_state_its_probabilities(tmp_path):
    config = load_config(write_config(tmp_path, "https://api.deepseek.com", backend=CHAT))
    assert config.backends["main"].probabilities == "stated"
