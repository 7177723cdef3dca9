- id: ingestia-validate
  name: ingestia validate
  description: Checks data dictionaries, alone and together. Give their folders in `args`.
  entry: ingestia validate
  args: [.]
  # The installed binary: building one for the hook would take many minutes.
  language: system
  # The changed files are the wrong ones to check. An edit to an integrity dictionary, a project file or
  # a parent table breaks dictionaries that did not change, and a deleted file is never passed at all.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
