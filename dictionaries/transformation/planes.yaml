data_dictionary:
  planes:
    table:
      schema: reference
      container: transformation
      description: One row per registered plane.
      write_mode: merge
    source:
      path: ../../fixtures/nycflights13/planes.csv
      null_values: [NA]
    columns:
      tailnum:      {data_type: string, key: true}
      year:         {target_column: year_built, data_type: smallint}
      type:         {data_type: string}
      manufacturer: {data_type: string}
      model:        {data_type: string}
      engines:      {data_type: tinyint}
      seats:        {data_type: smallint}
      speed:        {target_column: speed_mph, data_type: smallint}
      engine:       {data_type: string}
    quality_rules:
      built_by_2013: {type: range, params: {column: year_built, min: 1903, max: 2013}}
