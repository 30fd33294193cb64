import pytest
from hypothesis import assume, given
from scipy.spatial.distance import jensenshannon

from policies.rules import RULES
from policies.search import Budget
from tests.policies.trees import Model, models, questionnaire

TWO_BY_TWO = {"a": ["a1", "a2"], "b": ["b1", "b2"]}


def two_by_two(coarse, under_a, under_b, flat=(0.25,) * 4):
    answers = {"coarse": coarse, "under-0": under_a, "under-1": under_b, "flat": flat}
    return Model(questionnaire(TWO_BY_TWO), answers)


def test_hard_and_marginal_can_differ_on_the_same_answers():
    model = two_by_two([0.55, 0.45], [0.51, 0.49], [0.1, 0.9])
    hard, _ = model.run("hard")
    marginal, _ = model.run("marginal")
    assert (hard.leaf.name, hard.path_probabilities) == ("a1", pytest.approx([0.55, 0.2805]))
    assert (marginal.leaf.name, marginal.probability) == ("b2", pytest.approx(0.405))


def test_masses_that_differ_only_as_floats_are_tied():
    for coarse, under_a, under_b in [
        ([0.6, 0.4], [0.54, 0.46], [0.81, 0.19]),
        ([0.4, 0.6], [0.81, 0.19], [0.54, 0.46]),
    ]:
        assert two_by_two(coarse, under_a, under_b).run("marginal")[0].leaf.name == "a1"


def test_a_runoff_includes_branches_of_mass_zero():
    model = two_by_two([1, 0], [0.9, 0.1], [0.2, 0.8], flat=[0.2, 0, 0, 0.8])
    decision, rounds = model.run("runoff")
    assert [option.node.name for option in rounds[-1][0].options] == ["a1", "b2"]
    assert (decision.leaf.name, decision.exact) == ("b2", None)
    assert decision.path_probabilities == [decision.probability] * 2


def test_coherence_among_finalists_renormalises_q():
    model = two_by_two([0.8, 0.2], [1, 0], [0.5, 0.5], flat=[0.49, 0, 0.49, 0.02])
    coherence = model.run("marginal", expand_all=True, flat_fits=False)[0].coherence
    assert coherence.scope == "finalists"
    assert coherence.parent_tv == pytest.approx(0.8 / 0.9 - 0.5)
    assert coherence.jsd == pytest.approx(jensenshannon([0.5, 0.5], [0.8, 0.1], base=2) ** 2)


@pytest.mark.parametrize("rule", RULES)
def test_one_level_asks_only_the_flat_question(rule):
    decision, rounds = Model(questionnaire(["x", "y"]), {"flat": [0.3, 0.7]}).run(rule)
    assert [[question.id for question in asked] for asked in rounds] == [["flat"]]
    assert (decision.leaf.name, decision.probability, decision.coherence) == ("y", 0.7, None)


@given(models())
def test_the_lazy_search_finds_the_label_of_full_marginalization(model):
    q = model.q()
    tied = [leaf for leaf, mass in q.items() if mass >= max(q.values()) * (1 - 1e-9)]
    expected = min(tied, key=lambda leaf: (leaf.name, leaf.path))
    for settings in ({}, {"expand_all": True}, {"flat_fits": False}):
        decision, _ = model.run("marginal", **settings)
        assert (decision.leaf, decision.exact) == (expected, True)
        assert decision.probability == pytest.approx(q[expected])


@given(models(depth=2))
def test_a_two_level_search_takes_at_most_three_rounds_and_skips_mass_zero(model):
    _, rounds = model.run("marginal")
    assert len(rounds) <= 3
    q = model.q()
    for question in (question for asked in rounds[1:] for question in asked):
        assert sum(q[option.node] for option in question.options) > 0


@given(models())
def test_the_jsd_bounds_hold_and_meet_once_everything_is_open(model):
    assume(model.questions.taxonomy.levels > 1)
    exact = jensenshannon(model.answers["flat"], list(model.q().values()), base=2) ** 2
    for rule in RULES:
        low, high = model.run(rule)[0].coherence.jsd_bounds
        assert 0 <= low <= exact + 1e-9
        assert exact - 1e-9 <= high <= 1
    assert model.run("marginal", expand_all=True)[0].coherence.jsd == pytest.approx(exact, abs=1e-9)


@given(models())
def test_q_is_a_distribution_that_sums_to_the_coarse_answer(model):
    taxonomy = model.questions.taxonomy
    assume(taxonomy.levels > 1)
    decision, _ = model.run("marginal", expand_all=True)
    q = [decision.masses[leaf] for leaf in taxonomy.leaves]
    assert sum(q) == pytest.approx(1)
    per_branch = [sum(q[branch.start : branch.stop]) for branch in taxonomy.branches]
    assert per_branch == pytest.approx(model.answers["coarse"])
    leaf_tv = sum(abs(p - mass) for p, mass in zip(model.answers["flat"], q, strict=True)) / 2
    assert decision.coherence.parent_tv <= leaf_tv + 1e-9
    assert decision.coherence.cfce <= 2 / len(taxonomy.branches) + 1e-9


@given(models())
def test_hard_reports_the_product_along_its_path(model):
    decision, _ = model.run("hard", measure_coherence=False)
    assert decision.probability == pytest.approx(model.q()[decision.leaf])
    assert len(decision.path_probabilities) == len(decision.leaf.path)
    assert decision.path_probabilities == sorted(decision.path_probabilities, reverse=True)


@given(models())
def test_a_search_that_the_budget_ends_says_so(model):
    decision, _ = model.run("marginal", budget=Budget(questions=2, rounds=2))
    assert decision.probability == pytest.approx(model.q()[decision.leaf])
    assert decision.probability > 0
    assert not decision.exact or decision.leaf is model.run("marginal")[0].leaf


@given(models())
def test_finalists_come_from_at_least_two_branches(model):
    taxonomy = model.questions.taxonomy
    assume(taxonomy.levels > 1)
    for rule in ("hard", "marginal", "runoff"):
        for budget in (Budget(), Budget(questions=1)):
            decision, rounds = model.run(rule, flat_fits=False, budget=budget)
            finalists = [option.node for option in rounds[-1][0].options]
            assert decision.leaf in finalists
            assert len({taxonomy.branch_of(leaf) for leaf in finalists}) >= 2
