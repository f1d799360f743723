# The datasets that `tablehaul sync` and the nightly schedule load. `tablehaul up` and `make up`
# copy this example to TABLEHAUL_HOME, and say where: edit that copy. Each run reads it afresh.
#
# An entry has a source, and any options of `tablehaul ingest` (docs/reference.md).
# `sync --only NAME` picks an entry by its name, which is otherwise its table's or its file's.

- name: sample
  source: tablehaul:sample

# - name: spambase
#   source: https://archive.ics.uci.edu/static/public/94/spambase.zip

# - name: diabetes
#   source: https://www.kaggle.com/datasets/uciml/pima-indians-diabetes-database
#   table: pima_diabetes

# - name: sales
#   source: https://example.org/exports/sales-records.7z
#   schema: shop
#   date_order: mdy
#   parquet: exports/sales.parquet
