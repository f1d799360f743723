"""Between Arrow and pandas, without turning integers into floats."""

import pandas as pd
import pyarrow as pa

_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
}


def nullable_frame(rows: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Decimals stay Arrow's, which are exact and compute with floats and integers alike."""

    def dtype(kind: pa.DataType) -> object:
        return pd.ArrowDtype(kind) if pa.types.is_decimal(kind) else _NULLABLE.get(kind)

    return rows.to_pandas(types_mapper=dtype, date_as_object=False, use_threads=False)


def arrow_table(frame: pd.DataFrame) -> pa.Table:
    """An index is a column if it has a name. A column of mixed types is text."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    arrays, names = [], []
    for label, column in frame.items():
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            arrays.append(pa.array(column.astype("string"), from_pandas=True))
        names.append(" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label))
    return pa.Table.from_arrays(arrays, names)
