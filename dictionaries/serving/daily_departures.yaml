# Rebuilt whenever a table that its query reads has changed.
data_dictionary:
  daily_departures:
    table:
      schema: reports
      container: serving
      description: Flights, cancellations and the longest delay, per day and airport.
      write_mode: overwrite
      owner: analytics
      tags: [daily, punctuality]
      consumers:
        - {name: Morning briefing, owner: station managers, columns: [flight_date, airport, longest_delay]}
        - {name: Cancellation export, type: pipeline, columns: [flight_date, cancelled]}
    source:
      query: |
        SELECT f.flight_date, a.name AS airport, count(*) AS flights,
               count(*) FILTER (WHERE f.cancelled) AS cancelled, max(f.dep_delay) AS longest_delay
        FROM main.operations.flights f
        JOIN main.reference.airports a ON a.faa = f.origin
        GROUP BY f.flight_date, a.name
    columns:
      flight_date:   {data_type: date, key: true}
      airport:       {data_type: string, key: true}
      flights:       {data_type: int, nullable: false}
      cancelled:     {data_type: int, nullable: false}
      longest_delay: {data_type: smallint, description: Minutes.}
