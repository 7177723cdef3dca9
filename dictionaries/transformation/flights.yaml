# Types and checks the raw layer. Each run reads only the batches that are new there.
data_dictionary:
  flights:
    table:
      schema: operations
      container: transformation
      purpose: standardized
      description: One row per scheduled flight from New York.
      write_mode: merge
      owner: flight operations
      tags: [punctuality]
      on_invalid_row: QUARANTINE
      integrity: ../flights.integrity.yaml
    source:
      table: main.raw.flight_files
    columns:
      flight_date:
        data_type: date
        key: true
        partition: day
        transform_expr: make_date(cast(year AS int), cast(month AS int), cast(day AS int))
      carrier: {data_type: string, key: true}
      flight:  {data_type: int, key: true}
      origin:  {data_type: string, nullable: false}
      dest:    {data_type: string, nullable: false}
      route:   {data_type: string, transform_expr: "concat(origin, '-', dest)"}
      tailnum: {data_type: string}
      scheduled_at:
        data_type: timestamp
        nullable: false
        description: The source gives the hour in UTC, and the minute apart.
        transform_expr: to_timestamp(concat(substring(time_hour, 1, 14), lpad(minute, 2, '0'), ':00Z'))
      hour:           {target_column: local_hour, data_type: tinyint}
      sched_dep_time: {data_type: smallint, description: "Local time, as HHMM."}
      dep_time:       {data_type: smallint, description: "Local time, as HHMM."}
      dep_delay:      {data_type: smallint, description: Minutes.}
      sched_arr_time: {data_type: smallint}
      arr_time:       {data_type: smallint}
      arr_delay:      {data_type: smallint, description: Minutes.}
      air_time:       {data_type: smallint, description: Minutes.}
      distance:       {data_type: smallint, description: Miles.}
      cancelled:      {data_type: boolean, transform_expr: dep_time IS NULL}
    quality_rules:
      from_new_york: {type: in_list, params: {column: origin, values: [EWR, JFK, LGA]}}
      dep_time_is_a_time: {type: custom, severity: QUARANTINE, params: {rule: clock_time, column: dep_time}}
      arrival_recorded: {type: not_null, severity: WARN, where: NOT cancelled, params: {column: arr_delay}}
      mostly_flown: {type: aggregate, severity: WARN, expr: count_if(cancelled) / count(*) < 0.5}
    constraints:
      known_plane:
        type: foreign_key
        severity: WARN
        max_failures: 25%
        columns: [tailnum]
        reference: {schema: reference, table: planes, columns: [tailnum]}
    tests:
      a flight that never left is cancelled:
        given:
          - &flight {year: 2013, month: 2, day: 7, carrier: EV, flight: 4322, origin: EWR, dest: PWM,
                     time_hour: "2013-02-08T02:00:00Z", minute: 59}
        expect:
          rows:
            - {flight_date: 2013-02-07, route: EWR-PWM, scheduled_at: "2013-02-08 02:59:00", cancelled: true}
          violations: {}
      an impossible time or an unknown airport is held:
        references: {airports: [{faa: PWM}]}
        given:
          - {<<: *flight, dep_time: 2175, arr_delay: 0}
          - {<<: *flight, dest: SJU}
        expect:
          violations: {dep_time_is_a_time: [1], known_destination: [2]}
          counts: {quarantined: 2}
