"""A shapefile with its companions, as one table."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import from_texts
from tablehaul.errors import NoTable
from tablehaul.formats.contract import FileHead, OpenRequest
from tablehaul.formats.json.geojson import GEOMETRY
from tablehaul.formats.spool.arrow_values import as_json
from tablehaul.formats.spool.format import SpooledFormat, reporting_damage
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import FRAME_BYTES, Spool

_MEASURES = "its points have measures (M values), which are left out: GeoJSON has none."


class Shapefile(SpooledFormat):
    def recognizes(self, head: FileHead) -> bool:
        return head.data.startswith(b"\0\0\x27\x0a\0\0\0\0")

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable]:
        from tablehaul.formats.dbase.records import Records, read_note
        from tablehaul.formats.shapefile.shapes import Shapes

        name = request.data.name
        companions = {suffix: file.path for suffix, file in request.data.companions.items()}
        if "dbf" not in companions:
            raise NoTable(
                "a part of a shapefile, without the .dbf file that has its attributes",
                advice="Give the zip or the folder that has NAME.shp and NAME.dbf side by side.",
            )
        with (
            reporting_damage(f"The .dbf file of {name}", "dBase"),
            Records(request, companions["dbf"]) as records,
            request.data.file.path.open("rb") as file,
            spool.table(name) as writer,
        ):
            own = [f"properties_{n}" if n.lower() == GEOMETRY else n for n in records.names]
            writer.begin_records(names := [*own, GEOMETRY], [*records.types, "jsonb"])
            shapes = Shapes(name, file, companions.get("shx"))
            geometries = shapes.geometries(records.count)
            for columns, is_kept in records.batches():
                done = 0
                for run in _runs(compress(islice(geometries, len(is_kept)), is_kept.tolist())):
                    values = [column.slice(done, len(run)) for column in columns]
                    writer.add_batch(pa.RecordBatch.from_arrays([*values, run], names))
                    done += len(run)
            next(geometries, None)  # This fails if there are more shapes than records.
            system = read_note(companions.get("prj"))
            yield writer.finish(
                ["format shapefile (by its content)", records.finding],
                [*records.warnings, *[_MEASURES] * shapes.has_measures],
                lines_aside=records.deleted,
                descriptions={len(own): f"Coordinate system: {system or 'not stated'}"},
            )


def _runs(geometries: Iterable[str | None]) -> Iterator[pa.Array]:
    """Yield the geometries as JSON, in arrays of about a frame's size."""
    run, size = [], 0
    for text in geometries:
        run.append(text or "")
        size += len(run[-1])
        if size >= FRAME_BYTES // 2:
            yield _as_json(run)
            run, size = [], 0
    if run:
        yield _as_json(run)


def _as_json(texts: list[str]) -> pa.Array:
    return as_json(from_texts(texts, np.array(list(map(bool, texts)))))
