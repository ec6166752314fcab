format: jb-book
root: chapters/intro
parts:
  - caption: Start
    chapters:
      - file: chapters/start
  - caption: "First half: the papers"
    chapters:
      - file: chapters/rkme
      - file: chapters/score
      - file: chapters/anchors
      - file: chapters/bounds
      - file: chapters/table1_digits
      - file: chapters/table2_markets
      - file: chapters/table3_methods
      - file: chapters/table4_results
      - file: chapters/weight_transfer
      - file: chapters/source_selection
      - file: chapters/sweeps
      - file: chapters/extend
      - file: chapters/claims
  - caption: "Second half: the market in practice"
    chapters:
      - file: chapters/your_data
      - file: chapters/in_service
      - file: chapters/sharing
      - file: chapters/prior
      - file: chapters/many_tables
      - file: chapters/cover
      - file: chapters/other_columns
      - file: chapters/text_and_images
      - file: chapters/scale
  - caption: Reference
    chapters:
      - file: chapters/reference/notation
      - file: chapters/reference/commands
      - file: chapters/reference/api
      - file: chapters/reference/tables
      - file: chapters/reference/inputs
      - file: chapters/reference/columns
      - file: chapters/reference/format
      - file: chapters/reference/data
      - file: chapters/reference/results
      - file: chapters/reference/limits
      - file: chapters/reference/benchmarks
      - file: chapters/reference/bibliography
