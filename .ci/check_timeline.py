"""Checks ferf's timeline of threads against the schema that Perfetto publishes: check_timeline.py FERF"""

import subprocess
import sys
import tempfile

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent


def assert_known(message):
    assert len(UnknownFieldSet(message)) == 0, message
    for field, value in message.ListFields():
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                assert_known(part)


with tempfile.TemporaryDirectory() as folder:
    ferf, recording = sys.argv[1], f"{folder}/perf.data"
    job = "sleep 0.1 | cat; i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"
    subprocess.run([ferf, "record", "-q", "--wall", "-o", recording, "sh", "-c", job], check=True)
    trace = Trace.FromString(subprocess.check_output([ferf, "export", "-i", recording, "--format", "perfetto", "-"]))
    folded = subprocess.check_output([ferf, "export", "-i", recording, "--format", "folded", "-"], text=True)

assert_known(trace)
events = [packet.track_event for packet in trace.packet if packet.HasField("track_event")]
tracks = {packet.track_descriptor.uuid for packet in trace.packet if packet.HasField("track_descriptor")}
types = [event.type for event in events]
assert {event.track_uuid for event in events} <= tracks
assert types.count(TrackEvent.TYPE_SLICE_BEGIN) == types.count(TrackEvent.TYPE_SLICE_END) > 0
assert {"running", "asleep"} <= {event.name for event in events}
arrows = {flow for event in events for flow in event.flow_ids}
assert arrows and arrows == {flow for event in events for flow in event.terminating_flow_ids}

# Each id is defined once, and no later than the packet that uses it.
known = {kind: {} for kind in ["function_names", "mapping_paths", "mappings", "frames", "callstacks", "event_names"]}
stacks = {TrackEvent.TYPE_SLICE_BEGIN: [], TrackEvent.TYPE_INSTANT: []}
for packet in trace.packet:
    for kind, entries in known.items():
        for entry in getattr(packet.interned_data, kind):
            assert entry.iid != 0 and entry.iid not in entries, entry
            entries[entry.iid] = entry
    event = packet.track_event
    if event.HasField("callstack_iid"):
        frames = [known["frames"][iid] for iid in known["callstacks"][event.callstack_iid].frame_ids]
        paths = [known["mappings"][frame.mapping_id].path_string_ids for frame in frames]
        assert all(known["mapping_paths"][iid].str for (iid,) in paths)
        names = [known["function_names"][frame.function_name_id].str.decode() for frame in frames]
        stacks[event.type].append(names)
        if event.type == TrackEvent.TYPE_INSTANT:
            assert known["event_names"][event.name_iid].name == names[-1]
assert any("nanosleep" in name for names in stacks[TrackEvent.TYPE_SLICE_BEGIN] for name in names)

# A sample has every frame that it has in the other exports.
depths = {line.count(";") for line in folded.splitlines()}
assert depths and depths == {len(names) for names in stacks[TrackEvent.TYPE_INSTANT]}
