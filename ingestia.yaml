# yaml-language-server: $schema=schemas/project.schema.json
# The project file of the example in dictionaries/. Source files are known by their path from this folder.
lake: lake
