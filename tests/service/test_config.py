import pytest

from service.config.loading import load_config
from service.engine.snapshot import load_snapshot
from service.errors import SetupError
from tests.rig.files import write_config

URL = "http://127.0.0.1:9/v1/systemone"
WIDE = {f"parent{p}": [f"leaf{p}x{n}" for n in range(30)] for p in range(10)}


def classifier(folder, **config):
    return load_snapshot(load_config(write_config(folder, URL, **config))).classifiers["support"]


@pytest.mark.parametrize(
    ("config", "rule", "expand"),
    [
        ({}, "marginal", "needed"),
        ({"backend": {"kind": "laya"}}, "marginal", "needed"),
        ({"backend": {"kind": "jev"}}, "flat", "all"),
        ({"backend": {"kind": "jev"}, "tree": WIDE}, "marginal", "all"),
        ({"backend": {"kind": "jev", "limits": {"questions": 3}}}, "flat", "needed"),
    ],
)
def test_defaults_follow_the_backend(tmp_path, config, rule, expand):
    route = classifier(tmp_path, **config).configured_policies.default
    assert (route.rule, route.expand) == (rule, expand)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"policy": {"rul": "hard"}}, 'line 1: .*policy.rul: unknown key; did you mean "rule"'),
        ({"policy": {"min_probability": 60}}, "min_probability: .* less than or equal to 1"),
        ({"backend": {"url": None}}, "no default url"),
        ({"backend": {"url": "http://me:secret@127.0.0.1/"}}, "secrets come from the environment"),
        ({"classifier": {"backend": "mian"}}, "name one of the backends: main"),
        ({"classifier": {"rule": "hard"}}, "move it under a classifier's .policy."),
        ({"backend": {"url": "http://127.0.0.1:99999"}}, "a port is at most 65535"),
        ({"backend": {"api_key_env": "me:secret"}}, "never the key"),
        ({"store": "redis://me:secret@127.0.0.1"}, "set BRANCHWISE_STORE_PASSWORD"),
        ({"store": "postgres://127.0.0.1"}, "write a URL such as redis"),
        ({"policy": {"min_probability": 0.5, "max_error": 0.05}}, "keep one"),
        (
            {"segments": {"tier": ["free"]}, "policy": {"overrides": [{"when": {"teir": "free"}}]}},
            '"teir" is not declared; name one of the segments: tier',
        ),
        ({"pipelines": {"p": {"first": ["suport"]}}}, "name one of the classifiers: support"),
        ({"pipelines": {"p": {"all": [{"name": "g", "ask": "Spam?"}]}}}, '"above" or "below"'),
        ({"deadline": "soon"}, "write a duration"),
        (
            {"segments": {"tier": ["free"]}, "policy": {"overrides": [{"when": {"tier": "fre"}}]}},
            '"fre" is not a value of segments.tier',
        ),
        ({"tree": WIDE, "policy": {"rule": "flat"}}, 'all 300 labels .* use "marginal"'),
        (
            {
                "tree": WIDE,
                "backend": {"limits": {"options": 26}},
                "policy": {"budget": {"questions": 1}},
            },
            'tree.json: "parent0" has 30 children, and backend "main" takes 26 at once',
        ),
        (
            {"tree": {"a": "word " * 60, "b": None}, "backend": {"kind": "laya"}},
            "reads only the first 48; shorten",
        ),
    ],
)
def test_a_faulty_config_is_refused_before_serving(tmp_path, config, message):
    with pytest.raises(SetupError, match=message) as refusal:
        classifier(tmp_path, **config)
    assert "me:secret" not in str(refusal.value)
