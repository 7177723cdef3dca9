# Change capture: the greatest revision of a flight wins, and a cancellation deletes it.
# The events are derived from the flights; fixtures/nycflights13/README.md says how.
data_dictionary:
  departure_board:
    table:
      schema: operations
      container: transformation
      description: The flights of 8 February from JFK that were not cancelled.
      write_mode: merge
      delete_when: event = 'cancelled'
      integrity: ../flights.integrity.yaml
      table_properties: {delta.enableChangeDataFeed: "true"}
    source:
      path: ../../fixtures/nycflights13/board
    columns:
      day:            {target_column: flight_date, data_type: date, key: true}
      carrier:        {data_type: string, key: true}
      flight:         {data_type: int, key: true}
      dest:           {data_type: string, nullable: false}
      sched_dep_time: {data_type: smallint, nullable: false}
      dep_delay:      {data_type: smallint}
      revision:       {data_type: int, delta_column: true}
