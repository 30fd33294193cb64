import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

TREE = {
    "billing": ["refund", "invoice"],
    "tech": ["crash", "login", "slow"],
    "shipping": ["late", "damaged"],
}


def shared(name):
    """Reference data, which is not ours to ship."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}")
    return SHARED / name


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_config(folder, url, tree=TREE, backend=None, classifier=None, policy=None, **top):
    """One classifier, "support", on one backend, "main"."""
    taxonomy = tree if isinstance(tree, Path) else write_json(folder / "tree.json", tree)
    config = {
        "backends": {"main": {"kind": "systemone", "url": url, **(backend or {})}},
        "classifiers": {
            "support": {"taxonomy": str(taxonomy), "policy": policy or {}, **(classifier or {})}
        },
        **top,
    }
    return write_json(folder / "config.yaml", config)
