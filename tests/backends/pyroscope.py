"""The rules by which Pyroscope takes an OTLP request, with its default limits, and those of the protocol itself.

They are those of `pkg/ingester/otlp` and `pkg/validation` in grafana/pyroscope. As a program, this prints the series that
a file makes, as JSON.
"""

import importlib
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

SERVICE = importlib.import_module("opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2")
OWN_LABELS = ["__name__", "__delta__", "__otel__", "__order__"]

Series = tuple[tuple[str, str], ...]


def labels_of(attributes: list[tuple[str, Any]]) -> dict[str, str]:
    """Only text becomes a label."""
    labels = {}
    for key, value in attributes:
        assert re.fullmatch(r"[A-Za-z_.][A-Za-z0-9_.]{0,1023}", key), f"invalid label name {key!r}"
        assert len(value.string_value.encode()) <= 2048, f"the value of {key} is too long"
        name = key.replace(".", "_")
        assert name not in labels and name not in OWN_LABELS, f"duplicate label name {name}"
        labels[name] = value.string_value
    # `service.name` counts beside the `service_name` that is made of it.
    assert labels["service_name"] and len(labels) + len(OWN_LABELS) + 1 <= 30, "too many label names"
    return {name: value for name, value in labels.items() if value}


def type_of(profile: Any, strings: list[str]) -> str:
    assert profile.HasField("sample_type"), "sample type is missing"
    assert profile.HasField("period_type") == (profile.period != 0)
    types = (profile.sample_type, profile.period_type)
    words = [strings[index] for each in types for index in (each.type_strindex, each.unit_strindex)]
    assert all(re.fullmatch(r"\w*", word) for word in words), f"invalid sample type {words}"
    return ":".join(words)


def check_references(tables: Any) -> None:
    """An index out of bounds raises an error."""
    for stack in tables.stack_table:
        for location in (tables.location_table[index] for index in stack.location_indices):
            assert location.lines, "a frame has no name"
            assert tables.mapping_table[location.mapping_index].filename_strindex < len(tables.string_table)
            assert all(tables.string_table[tables.function_table[at.function_index].name_strindex] for at in location.lines)


def ingest(body: bytes) -> Counter[Series]:
    request = SERVICE.ExportProfilesServiceRequest.FromString(body)
    tables, sums, seen = request.dictionary, Counter[Series](), set()
    assert request.HasField("dictionary") and request.resource_profiles, "missing resource profiles"
    check_references(tables)
    for resource in request.resource_profiles:
        for scope in resource.scope_profiles:
            shared = [(each.key, each.value) for each in [*resource.resource.attributes, *scope.scope.attributes]]
            for profile in scope.profiles:
                assert 0 < len(profile.samples) <= 16000 and profile.time_unix_nano + profile.duration_nano > 0
                identities = {(each.stack_index, each.link_index, *sorted(each.attribute_indices)) for each in profile.samples}
                assert len(identities) == len(profile.samples), "samples of one identity are not combined"
                own = Counter[Series]()
                for sample in profile.samples:
                    assert len(sample.values) == 1, f"sample values length mismatch {len(sample.values)} 1"
                    assert not sample.timestamps_unix_nano and tables.stack_table[sample.stack_index].location_indices
                    link = tables.link_table[sample.link_index]
                    assert (len(link.trace_id), len(link.span_id)) == (16, 8)
                    attributes = [tables.attribute_table[index] for index in sample.attribute_indices]
                    labels = labels_of(shared + [(tables.string_table[at.key_strindex], at.value) for at in attributes])
                    own[(("type", type_of(profile, tables.string_table)), *sorted(labels.items()))] += sample.values[0]
                # Two profiles of one series and time would be taken for replicas of one.
                points = {(series, profile.time_unix_nano) for series in own}
                assert not points & seen, "a series has two profiles at one time"
                seen |= points
                sums.update(own)
    return sums


if __name__ == "__main__":
    print(json.dumps([[dict(series), value] for series, value in ingest(Path(sys.argv[1]).read_bytes()).items()]))
