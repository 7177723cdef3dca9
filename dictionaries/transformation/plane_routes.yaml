# History: each departure of a plane is a version, valid until its next one.
data_dictionary:
  plane_routes:
    table:
      schema: operations
      container: transformation
      purpose: conformed
      description: The route that each plane last flew from New York, at any time.
      write_mode: scd2
    source:
      query: |
        SELECT tailnum, route, scheduled_at
        FROM main.operations.flights
        WHERE tailnum IS NOT NULL AND NOT cancelled
    columns:
      tailnum:      {data_type: string, key: true}
      route:        {data_type: string, nullable: false}
      scheduled_at: {data_type: timestamp, delta_column: true}
