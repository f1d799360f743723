- name: prices
  source: prices.csv
  table: prices
  delimiter: ;
  quote: '"'
  skip_lines: 0
  header: true
  header_rows: 1
  date_order: dmy
  decimal_mark: comma
  type:
  - id=bigint
  - day=date
  - price=numeric

- name: shifts
  source: shifts.xlsx
  table: shifts
  encoding: utf-8
  delimiter: ','
  quote: '"'
  skip_lines: 2
  header: true
  header_rows: 1
  decimal_mark: point
  type:
  - id=bigint
  - team=text
  - day=date
  - worked=text
  - rate=numeric

- name: events
  source: events.jsonl
  table: events
  decimal_mark: point
  type:
  - id=bigint
  - note=text
  - amount=numeric
  - code=bigint

- name: readings
  source: readings.parquet
  table: readings
  decimal_mark: point
  type:
  - id=bigint
  - raw=text
  - wait=text
  - note=text
  - at=text

- name: names
  source: names.arff
  table: names
  type:
  - id=bigint
  - name=text
