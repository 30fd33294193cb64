"""Following a label from the taxonomy that it was given under into a later one."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from policies.taxonomy import SEPARATOR, Node, Path, Taxonomy, UnknownLabel, loosen

# By a node's path: what its `was` names.
Renames = Mapping[Path, Sequence[str]]

_ALIKE = 0.6


class LabelMap:
    """Where each node of `old` is in `new`: under its own name, or wherever `was` says.

    `earlier` are the renames of the taxonomies in between, so that one rename can follow another.
    """

    def __init__(self, old: Taxonomy, new: Taxonomy, earlier: Renames | None = None) -> None:
        self.old, self.new = old, new
        self._claims = _by_former_name(new.renames)
        self._earlier = earlier or {}
        self._earlier_claims = _by_former_name(self._earlier)
        self._places: dict[Path, list[Node]] = {(): [new.root]}

    def leaf(self, path: Path) -> Node | None:
        """The one leaf that it has become. None where it was split or removed."""
        places = self._follow(path)
        return places[0] if len(places) == 1 and not places[0].children else None

    def successors(self, path: Path) -> list[Node]:
        """Every leaf that it may have become."""
        return [
            leaf for node in self._follow(path) for leaf in self.new.leaves[node.start : node.stop]
        ]

    @cached_property
    def added(self) -> list[Node]:
        """The leaves that come from no old one. An input that fitted no label may fit these."""
        known = {leaf for old in self.old.leaves for leaf in self.successors(old.path)}
        return [leaf for leaf in self.new.leaves if leaf not in known]

    def likely_successor(self, path: Path) -> Node | None:
        """For a leaf that is gone: the new leaf that it was most likely renamed or moved to."""

        def likeness(leaf: Node) -> float:
            return difflib.SequenceMatcher(None, loosen(leaf.name), loosen(path[-1])).ratio()

        parents = [parent.path for parent in self._follow(path[:-1])]
        siblings = [leaf for leaf in self.added if leaf.path[:-1] in parents]
        alike = [leaf for leaf in self.added if likeness(leaf) >= _ALIKE]
        return max(alike or (siblings if len(siblings) == 1 else []), key=likeness, default=None)

    def _follow(self, path: Path) -> list[Node]:
        if path not in self._places:
            self._places[path] = []  # ends a cycle of earlier renames
            self._places[path] = list(dict.fromkeys(self._find(path)))
        return self._places[path]

    def _find(self, path: Path) -> list[Node]:
        parents = self._follow(path[:-1])
        children = [child for parent in parents for child in parent.children]
        same = [child for child in children if child.name == path[-1]] or [
            child for child in children if loosen(child.name) == loosen(path[-1])
        ]
        claimants = self._claimants(self._claims, path, parents)
        if same and not any(self._is_reused(node) for node in same):
            claimants += self._claimants(self._earlier_claims, path, parents)
            # Whoever could choose between two labels meant the one that they chose.
            claimants = [one for one in claimants if not self.old.at(one)]
        if found := [*same, *filter(None, map(self.new.at, claimants)), *self._restored(path)]:
            return found
        # A parent that has become a leaf holds its old children, unless they have moved.
        leaves = [parent for parent in parents if not parent.children]
        if leaves and (leaves[0].was or not self._in_new[loosen(path[-1])]):
            return leaves
        for depth in range(len(path), 0, -1):
            if renamed := self._claimants(self._earlier_claims, path[:depth], parents):
                return [node for one in renamed for node in self._follow(one + path[depth:])]
        return []

    def _restored(self, path: Path) -> list[Node]:
        """What it used to be, where that is back: an edit has been rolled back."""
        names = map(loosen, self._earlier.get(path, ()))
        return [node for name in names if not self._uses[name] for node in self._in_new[name]]

    def _is_reused(self, node: Node) -> bool:
        """Whether an old node has been renamed to this one, whose name may then mean two things."""
        return any(self._uses[name] and not self._in_new[name] for name in map(loosen, node.was))

    def _claimants(
        self, claims: Mapping[str, list[Path]], path: Path, parents: Sequence[Node]
    ) -> list[Path]:
        """A name that several old nodes had stands only for the one under the same parent."""
        homes = {path[:-1], *(parent.path for parent in parents)}
        return [
            claimant
            for cut, ending in enumerate(_endings(path))
            for claimant in claims.get(ending, ())
            if not cut or self._uses[ending] <= 1 or claimant[:-1] in homes
        ]

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(ending for node in self.old.nodes for ending in _endings(node.path))

    @cached_property
    def _in_new(self) -> dict[str, list[Node]]:
        nodes = defaultdict(list)
        for node in self.new.nodes:
            for ending in _endings(node.path):
                nodes[ending].append(node)
        return nodes


def formerly_called(taxonomy: Taxonomy, name: str) -> Node | None:
    """The one leaf that had this name or path, by its own `was` or by a parent's."""
    path = tuple(name.split(">"))
    found = set()
    for depth in range(1, len(path) + 1):
        wanted, rest = _endings(path[:depth]), [loosen(part) for part in path[depth:]]
        for own, names in taxonomy.renames.items():
            if any(
                loosen(one) in wanted or wanted[0] in _endings(tuple(one.split(">")))
                for one in names
            ):
                node = taxonomy.at(own)
                under = taxonomy.leaves[node.start : node.stop] if node else ()
                found |= {leaf for leaf in under if [*map(loosen, leaf.path[len(own) :])] == rest}
    return found.pop() if len(found) == 1 else None


def leaf_by_any_name(taxonomy: Taxonomy, name: str) -> Node:
    try:
        return taxonomy.leaf(name)
    except UnknownLabel:
        if leaf := formerly_called(taxonomy, name):
            return leaf
        raise


def check_renames(taxonomy: Taxonomy) -> None:
    """Labels of two nodes that swap names would look as if nothing had changed."""
    claims = _by_former_name(taxonomy.renames)
    pairs = {
        (claimant, path)
        for path in taxonomy.renames
        for ending in _endings(path)
        for claimant in claims.get(ending, ())
        if claimant != path
    }
    for first, second in sorted(pairs):
        if (second, first) in pairs:
            raise ValueError(
                f'"{SEPARATOR.join(first)}" and "{SEPARATOR.join(second)}" each say that it was '
                "the other, so their labels can't be told apart; give one a name that is new"
            )


def _by_former_name(renames: Renames) -> dict[str, list[Path]]:
    claims = defaultdict(list)
    for path, names in renames.items():
        for name in names:
            claims[loosen(name)].append(path)
    return dict(claims)


def _endings(path: Path) -> list[str]:
    """The whole path, and each shorter one down to the name."""
    return [loosen(SEPARATOR.join(path[cut:])) for cut in range(len(path))]
