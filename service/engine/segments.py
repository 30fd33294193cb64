"""Turning the caller's segment values into a bounded set of metric labels."""

from collections.abc import Mapping

from service.config.schema import OTHER, Config


class Segments:
    def __init__(self, config: Config) -> None:
        self._dimensions = config.segments
        self._slots = {name: set(dimension.values) for name, dimension in config.segments.items()}
        self._known = set(config.segments) | {
            dimension
            for classifier in config.classifiers.values()
            for override in classifier.policy.overrides
            for dimension in override.when
        }

    def read(self, given: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
        """The segments that count. A value that is not on its dimension's list is `other`."""
        segments = {}
        for name, value in given.items():
            if name not in self._known:
                warnings.append(f'segment "{name}" is not in the config, and was ignored')
                continue
            listed = self._dimensions[name].values if name in self._dimensions else ()
            segments[name] = value if value and (not listed or value in listed) else OTHER
        return segments

    def labels(self, segments: Mapping[str, str]) -> list[tuple[str, str]]:
        """The first `max_values` values of a dimension get a series of their own."""
        labels = []
        for name, value in segments.items():
            if (slots := self._slots.get(name)) is not None:
                if len(slots) < self._dimensions[name].max_values and value != OTHER:
                    slots.add(value)
                labels.append((name, value if value in slots else OTHER))
        return labels
