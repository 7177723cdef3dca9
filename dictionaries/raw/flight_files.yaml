# The raw layer keeps every row as text, so that nothing is lost before a rule has seen it.
data_dictionary:
  flight_files:
    table:
      schema: raw
      container: raw
      description: The daily flight files, as they arrived.
      write_mode: append
    source:
      path: ../../fixtures/nycflights13/flights/*.csv
      null_values: [NA]
      on_changed_file: replace    # A mended file takes the place of its rows, here and in every layer above.
    columns:
      year:           {data_type: string}
      month:          {data_type: string}
      day:            {data_type: string}
      dep_time:       {data_type: string}
      sched_dep_time: {data_type: string}
      dep_delay:      {data_type: string}
      arr_time:       {data_type: string}
      sched_arr_time: {data_type: string}
      arr_delay:      {data_type: string}
      carrier:        {data_type: string}
      flight:         {data_type: string}
      tailnum:        {data_type: string}
      origin:         {data_type: string}
      dest:           {data_type: string}
      air_time:       {data_type: string}
      distance:       {data_type: string}
      hour:           {data_type: string}
      minute:         {data_type: string}
      time_hour:      {data_type: string}
    quality_rules:
      whole_day: {type: row_count, params: {min: 500}, description: New York has more departures than this on any day.}
    constraints:
      no_new_columns: {type: structure}
