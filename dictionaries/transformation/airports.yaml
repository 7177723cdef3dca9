data_dictionary:
  airports:
    table:
      schema: reference
      container: transformation
      description: One row per airport.
      write_mode: overwrite
    source:
      path: ../../fixtures/nycflights13/airports.csv
      null_values: [NA]
    columns:
      faa:   {data_type: string, key: true}
      name:  {data_type: string, nullable: false}
      lat:   {target_column: latitude, data_type: double, z_order: true}
      lon:   {target_column: longitude, data_type: double, z_order: true}
      alt:   {target_column: altitude_ft, data_type: int}
      tz:    {target_column: utc_offset, data_type: tinyint}
      dst:   {data_type: string, description: "Daylight saving: A as in the US, N none, U unknown."}
      tzone: {target_column: time_zone, data_type: string}
    quality_rules:
      known_dst: {type: in_list, params: {column: dst, values: [A, N, U]}}
    constraints:
      # Also stored in the Delta table, so that other writers obey it.
      on_earth: {type: check, check_expr: latitude BETWEEN -90 AND 90 AND longitude BETWEEN -180 AND 180}
