"""Where a label goes when its taxonomy is edited."""

from pathlib import Path

import pytest
from hypothesis import given

from policies.renames import LabelMap, check_renames, formerly_called, leaf_by_any_name
from policies.taxonomy import Taxonomy
from service.files.taxonomy.trees import spec_from_tree
from tests.policies.trees import models

OLD = {"billing": ["refund", "invoice", "other"], "tech": ["crash", "other"]}


def tree(document):
    return Taxonomy(spec_from_tree(Path("tree.json"), document))


def follow(new, label, old=OLD, earlier=None):
    leaf = LabelMap(tree(old), tree(new), earlier).leaf(tuple(label.split(" > ")))
    return leaf and str(leaf)


def billing(**children):
    return OLD | {"billing": {"children": children}}


@pytest.mark.parametrize(
    ("new", "label", "expected"),
    [
        (billing(repay={"was": "refund"}), "billing > refund", "billing > repay"),
        (billing(repay={"was": "Billing>Refund"}), "billing > refund", "billing > repay"),
        (billing(Refund=None), "billing > refund", "billing > Refund"),
        (billing(invoice={"was": "refund"}), "billing > refund", "billing > invoice"),
        (billing(invoice={"was": "refund"}), "billing > invoice", "billing > invoice"),
        (
            billing(crash={"was": "tech > crash"}) | {"tech": None},
            "tech > crash",
            "billing > crash",
        ),
        (
            {"pay": {"was": "billing", "children": ["refund", "x"]}},
            "billing > refund",
            "pay > refund",
        ),
        ({"pay": {"was": "billing"}, "tech": None}, "billing > refund", "pay"),
        (billing(misc={"was": "other"}), "billing > other", "billing > misc"),
        (billing(misc={"was": "other"}), "tech > other", "tech > other"),
        # Removed, moved without a word, and split in three ways.
        (billing(invoice=None), "billing > refund", None),
        ({"pay": ["refund", "invoice"]}, "billing > refund", None),
        (billing(refund=["card", "cash"]), "billing > refund", None),
        (billing(card={"was": "refund"}, cash={"was": "refund"}), "billing > refund", None),
        (billing(refund=None, chargeback={"was": "refund"}), "billing > refund", None),
    ],
)
def test_a_label_follows_what_was_says_and_nothing_else(new, label, expected):
    assert follow(new, label) == expected


def test_a_label_given_after_a_split_stays():
    split = billing(refund=None, chargeback={"was": "refund"})
    assert follow(split | {"new": None}, "billing > refund", old=split) == "billing > refund"


def test_one_rename_follows_another_and_a_cycle_ends():
    new = {"pay": {"children": {"back": {"was": "repay"}, "x": None}}}
    earlier = {("billing", "repay"): ["refund"], ("pay",): ["billing"]}
    assert follow(new, "billing > refund", earlier=earlier) == "pay > back"
    assert follow(new, "billing > refund") is None
    cycle = {("tech", "a"): ["crash"], ("tech", "crash"): ["a"]}
    assert follow(new, "tech > crash", earlier=cycle) is None


@given(models())
def test_an_unedited_taxonomy_keeps_every_label(model):
    taxonomy = model.questions.taxonomy
    labels = LabelMap(taxonomy, taxonomy)
    assert [labels.leaf(leaf.path) for leaf in taxonomy.leaves] == list(taxonomy.leaves)
    assert labels.added == []


def test_was_changes_no_version_and_names_its_leaf():
    plain, renamed = (tree(billing(repay=was)) for was in (None, {"was": "billing > refund"}))
    assert plain.version == renamed.version
    assert [formerly_called(renamed, name) for name in ("refund", "tech > refund")] == [
        renamed.leaf("repay"),
        None,
    ]


def test_a_swap_of_names_is_refused():
    with pytest.raises(ValueError, match="each say that it was the other"):
        check_renames(tree({"a": {"was": "b"}, "b": {"was": "a"}}))


def test_a_split_stays_one_when_its_was_has_left_the_file():
    earlier = {("billing", "chargeback"): ["refund"]}
    assert (
        follow(billing(refund=None, chargeback=None), "billing > refund", earlier=earlier) is None
    )
    assert follow(billing(refund=None), "billing > refund", earlier=earlier) == "billing > refund"


def test_a_name_that_is_merged_away_and_used_again_keeps_no_label():
    new = billing(invoice={"was": "refund"}, refund={"was": "billing > other"})
    assert follow(new, "billing > refund") is None
    assert follow(new, "billing > other") == "billing > refund"


@pytest.mark.parametrize(
    ("edited", "label", "expected"),
    [
        (billing(repay={"was": "refund"}), "billing > repay", "billing > refund"),
        (billing(refund=["card", "cash"]), "billing > refund > card", "billing > refund"),
        (
            billing(card={"was": "refund"}, cash={"was": "refund"}),
            "billing > card",
            "billing > refund",
        ),
        # Either of the two that were merged may be meant.
        (billing(invoice={"was": "refund"}), "billing > invoice", None),
    ],
)
def test_a_label_follows_a_rollback(edited, label, expected):
    assert follow(OLD, label, old=edited, earlier=tree(edited).renames) == expected


def test_a_data_file_may_use_a_path_from_before_a_parent_was_renamed():
    renamed = tree({"pay": {"was": "billing", "children": ["refund", "x"]}})
    assert str(leaf_by_any_name(renamed, "billing > refund")) == "pay > refund"
