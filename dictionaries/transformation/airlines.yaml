data_dictionary:
  airlines:
    table:
      schema: reference
      container: transformation
      description: One row per airline.
      write_mode: overwrite
    source:
      path: ../../fixtures/nycflights13/airlines.csv
    columns:
      carrier: {data_type: string, key: true, description: The two-character code.}
      name:    {data_type: string, nullable: false}
    quality_rules:
      carrier_code: {type: regex, params: {column: carrier, pattern: "^[0-9A-Z]{2}$"}}
