# Reviews a pull request that changes data dictionaries. Copy it to .github/workflows/ in their repository,
# and set the repository variable INGESTIA_WHEEL to the URL of a wheel that you built. See docs/guides/ci.md.
#
# Nothing from the pull request is put into a script: values come through `env`, and the plan through a file.
name: Ingestia

on: pull_request

permissions: {}

concurrency:
  group: ingestia-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  DICTIONARIES: dictionaries

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # for the comment
      security-events: write # for SARIF
      actions: read # for SARIF, in a private repository
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the merge commit, and the base as its first parent
          persist-credentials: false

      - name: Install Ingestia
        env:
          WHEEL: ${{ vars.INGESTIA_WHEEL }}
        run: pipx install "${WHEEL:?set the repository variable INGESTIA_WHEEL}"

      - name: Plan against the base
        id: plan
        run: |
          mkdir -p "$RUNNER_TEMP/reports"
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          ingestia plan "$DICTIONARIES" --base "$RUNNER_TEMP/base" --format markdown |
            tee "$RUNNER_TEMP/reports/plan.md" >> "$GITHUB_STEP_SUMMARY"
        shell: bash

      # A broken dictionary fails the step above, and its errors are then the comment.
      # The token of a fork's pull request cannot comment; the run's summary has the plan.
      - name: Post the plan
        id: post
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          marker='<!-- ingestia plan -->'
          body=$RUNNER_TEMP/comment.md
          { printf '%s\n\n' "$marker"; cat "$RUNNER_TEMP/reports/plan.md"; } > "$body"
          issues=repos/$GITHUB_REPOSITORY/issues
          ours=".[] | select(.user.login == \"github-actions[bot]\" and (.body | startswith(\"$marker\"))) | .id"
          comment=$(gh api --paginate "$issues/$PULL_REQUEST/comments" --jq "$ours" | tail -n 1)
          if [ -n "$comment" ]; then
            gh api --silent --method PATCH "$issues/comments/$comment" --field "body=@$body"
          else
            gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field "body=@$body"
          fi
        shell: bash

      - name: Run the dictionaries' tests
        id: test
        if: ${{ !cancelled() && steps.plan.outcome == 'success' }}
        run: ingestia test "$DICTIONARIES"

      # This needs the source files, or samples of them, in the checkout. It writes to no lake.
      - name: Try the load
        id: load
        if: ${{ !cancelled() && steps.plan.outcome == 'success' }}
        run: |
          reports=$RUNNER_TEMP/reports
          ingestia apply "$DICTIONARIES" --dry-run --lake "$RUNNER_TEMP/lake" \
            --report "$reports/load.html" --report "$reports/load.xml" --report "$reports/load.sarif"

      - name: Upload the reports
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: ingestia-reports
          path: ${{ runner.temp }}/reports

      - name: Show the violations in the pull request
        if: ${{ !cancelled() && steps.load.outcome != 'skipped' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/reports/load.sarif
          category: ingestia
