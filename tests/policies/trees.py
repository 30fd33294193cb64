"""Random trees with random answers, and the plain arithmetic to check the rules against."""

from dataclasses import dataclass

from hypothesis import strategies as st

from policies.questions import Questionnaire
from policies.rules import Ask, Plan, advance
from policies.taxonomy import NodeSpec, Taxonomy
from policies.wording import Wording


def spec(tree):
    children = dict.fromkeys(tree, ()) if isinstance(tree, list | tuple) else tree
    return NodeSpec(children={name: spec(below) for name, below in children.items()})


def questionnaire(tree, **wording):
    return Questionnaire(Taxonomy(spec(tree)), Wording(**wording))


@dataclass
class Model:
    """Fixed answers, by question id. A final is answered in proportion to the flat answer."""

    questions: Questionnaire
    answers: dict

    def answer(self, question):
        if question.id in self.answers:
            return self.answers[question.id]
        weights = [self.answers["flat"][option.node.start] + 0.01 for option in question.options]
        return [weight / sum(weights) for weight in weights]

    def run(self, rule, **settings):
        """The decision, and the questions of each round."""
        plan = Plan(self.questions, rule, **settings)
        answers, rounds = {}, []
        while isinstance(ask := advance(plan, answers, len(rounds)), Ask):
            rounds.append(ask.needed + ask.optional)
            assert not answers.keys() & {question.id for question in rounds[-1]}
            answers |= {question.id: self.answer(question) for question in rounds[-1]}
        return ask, rounds

    def q(self):
        masses = {}

        def visit(node, mass):
            shares = self.answer(self.questions.by_node[node]) if len(node.children) > 1 else [1]
            for child, share in zip(node.children, shares, strict=False):
                visit(child, mass * share)
            if not node.children:
                masses[node] = mass

        visit(self.questions.taxonomy.root, 1.0)
        return masses


# Few names, so that one name turns up under several parents.
_names = st.sampled_from("abcde")


def trees(depth):
    if depth == 0:
        return st.just(())
    return st.dictionaries(_names, st.just(()) | trees(depth - 1) | trees(depth - 1), min_size=1)


def _leaves(tree):
    return sum(map(_leaves, tree.values())) if tree else 1


@st.composite
def models(draw, depth=4):
    questions = questionnaire(draw(trees(depth).filter(lambda tree: 1 < _leaves(tree) < 100)))
    answers = {}
    for question in [questions.flat, *questions.by_node.values()]:
        size = len(question.options)
        # Small whole weights make ties and zeros common.
        weights = st.lists(st.sampled_from([0, 0, 1, 1, 2, 3, 9]), min_size=size, max_size=size)
        drawn = draw(weights.filter(any))
        answers[question.id] = [weight / sum(drawn) for weight in drawn]
    return Model(questions, answers)
