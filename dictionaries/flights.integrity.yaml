# What several tables share. A table opts in with `table.integrity`.
integrity_dictionary:
  constraints:
    known_carrier:
      type: foreign_key
      columns: [carrier]
      reference: {schema: reference, table: airlines, columns: [carrier]}
    known_destination:
      type: foreign_key
      severity: QUARANTINE
      tables: [flights]
      columns: [dest]
      reference: {schema: reference, table: airports, columns: [faa]}
  rule_templates:
    clock_time:
      expr: "{column} BETWEEN 0 AND 2400 AND {column} % 100 < 60"
