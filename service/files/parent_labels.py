"""Finding the node that an example's label names, which may be a parent."""

from policies.renames import leaf_by_any_name
from policies.taxonomy import Node, Taxonomy, UnknownLabel, loosen


def leaf_or_parent(taxonomy: Taxonomy, label: str) -> Node:
    """Find a leaf, or else the only parent that has or had this name or path."""
    try:
        return leaf_by_any_name(taxonomy, label)
    except UnknownLabel:
        parents = _parents_called(taxonomy, label)
        if not parents:
            raise
    if len(parents) > 1:
        paths = ", ".join(f'"{parent}"' for parent in parents[:5])
        raise UnknownLabel(f'label "{label}" is ambiguous; write its path, one of {paths}')
    return parents[0]


def _parents_called(taxonomy: Taxonomy, label: str) -> list[Node]:
    """Return the parents that match best: by path, then by name, and then by a former name."""
    wanted = loosen(label)
    # A name that several leaves share stays ambiguous, even if a parent has it too.
    if sum(loosen(leaf.name) == wanted for leaf in taxonomy.leaves) > 1:
        return []
    parents = [node for node in taxonomy.nodes if node.children]
    return (
        [node for node in parents if str(node) == label]
        or [node for node in parents if loosen(str(node)) == wanted]
        or [node for node in parents if loosen(node.name) == wanted]
        or [node for node in parents if _was_called(taxonomy, node, wanted)]
    )


def _was_called(taxonomy: Taxonomy, node: Node, label: str) -> bool:
    """Tell whether a loosened label named this node, by `was` on the node or on its ancestors."""
    for name in map(loosen, (node.name, *node.was)):
        if f">{name}".endswith(f">{label}"):
            return True
        above, parent = label.removesuffix(f">{name}"), taxonomy.at(node.path[:-1])
        if above != label and parent and parent.path and _was_called(taxonomy, parent, above):
            return True
    return False
