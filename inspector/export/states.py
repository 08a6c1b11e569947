"""The owners' states as JSON: at the peak, at each owner snapshot, and at the end."""

import json
from pathlib import Path

from inspector.analysis.totals import main_space, peak_position
from inspector.export import Progress
from inspector.system.files import write_text
from inspector.trace.state import state_json
from inspector.trace.trace import Trace


def write(trace: Trace, path: Path, progress: Progress) -> None:
    def moment(name: str, position: int) -> dict[str, object]:
        position = min(position, trace.event_count)
        owners = [state_json(state) for state in trace.owner_states(position)]
        return {"name": name, "time_ns": trace.time_at(position), "owners": owners}

    moments = [moment("peak", peak_position(trace, main_space(trace)))]
    moments += [moment(snapshot.name, snapshot.event_count) for snapshot in trace.info.snapshots]
    end = moment("end", trace.event_count)
    data = {"title": trace.info.title, "evidence": trace.evidence, "owners": end["owners"]}
    write_text(path, json.dumps(data | {"moments": [*moments, end]}, indent=2) + "\n")
