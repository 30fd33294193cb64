"""Published Jev and Laya answers, replayed through HTTP, give the published figures."""

import json

import pytest

from tests.rig.files import shared, write_json
from tests.rig.upstream import answering

DATASETS = ("trec", "clinc150", "massive")


def test_all_37_records_give_the_published_figures(upstream, start, tmp_path):
    records = list(map(json.loads, shared("recorded/answers.jsonl").read_text().splitlines()))
    sources = {d: json.loads(shared(f"recorded/taxonomy-{d}.json").read_text()) for d in DATASETS}
    classifiers = {}
    for dataset, source in sources.items():
        tree = {
            name: {"description": text, "children": {}} for name, text in source["parents"].items()
        }
        for leaf, parent in source["child_parent"].items():
            tree[parent]["children"][leaf] = source["children"][leaf]
        for expand in ("all", "needed"):
            classifiers[f"{dataset}-{expand}"] = {
                "taxonomy": str(write_json(tmp_path / f"{dataset}.json", tree)),
                "wording": "paper",
                "policy": {"expand": expand},
            }
    backends = {"replay": {"kind": "systemone", "url": upstream.url}}
    config = write_json(
        tmp_path / "config.yaml", {"backends": backends, "classifiers": classifiers}
    )
    service = start("--config", config)

    assert len(records) == 37
    for record in records:
        expected = record["expected"]
        upstream.respond = answering(replaying(record["answers"], sources[record["dataset"]]))
        for rule in ("hard", "marginal", "flat"):
            whole, lazy = (
                service.classify(
                    record["text"], classifier=f"{record['dataset']}-{expand}", rule=rule
                )
                for expand in ("all", "needed")
            )
            for reply in (whole, lazy):
                coherence = reply["coherence"]
                assert (reply["label"], coherence["flat_label"]) == (
                    expected[rule],
                    expected["flat"],
                )
                assert coherence["parent_tv"] == pytest.approx(expected["parent_tv"], abs=1e-9)
                assert coherence["cfce"] == pytest.approx(expected["cfce"], abs=1e-9)
                routed = expected["hard" if rule == "hard" else "marginal"]
                assert coherence["agrees"] == (routed == expected["flat"])
                assert rule != "hard" or reply["path"][0] == expected["coarse"]
            assert whole["coherence"]["jsd"] == pytest.approx(expected["jsd"], abs=1e-9)
            low, high = lazy["coherence"]["jsd_bounds"]
            assert low - 1e-9 <= expected["jsd"] <= high + 1e-9


def replaying(answers, source):
    """Knows a question only as a model would: by its instructions and keys."""

    def answer(state, question):
        coarse = "broad categories" in question["instructions"]
        names = sorted(source["parents" if coarse else "children"])
        asked = {key: names[int(key[1:])] for key in question["criteria"]}
        recorded = answers["coarse" if coarse else "flat"]
        if question["instructions"].startswith("Assuming"):
            recorded = answers["conditional"][source["child_parent"][min(asked.values())]]
        return {key: recorded[name] for key, name in asked.items()}

    return answer
