name: goldgate
description: Gate a new version of an AI agent, and tell the pull request why it may or may not ship.
branding: {icon: shield, color: yellow}

inputs:
  suite:
    description: The suite file.
    default: goldgate.yaml
  command:
    description: run, merge, or another command that takes the suite first, such as baseline.
    default: run
  args:
    description: More arguments. They are split as a shell would split them, and nothing is expanded.
    default: ""
  shard:
    description: I/N runs one part of N and uploads it, for a later job whose command is merge.
    default: ""
  extras:
    description: goldgate's extras to install, such as openai,aws.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  name:
    description: Keeps comments and reports apart, where several jobs run one suite.
    default: ""
  comment:
    description: Whether to keep a comment on the pull request up to date, true or false.
    default: "true"
  token:
    description: Writes the comment. It needs the right to write to pull requests.
    default: ${{ github.token }}

outputs:
  decision:
    description: pass, block or inconclusive; error if the run broke; none if nothing was gated.
    value: ${{ steps.run.outputs.decision || 'error' }}
  exit-code:
    description: goldgate's exit code.
    value: ${{ steps.run.outputs.exit-code || steps.install.outputs.exit-code || '3' }}
  report:
    description: The folder with summary.md, and from run and merge also junit.xml and report.html.
    value: ${{ steps.install.outputs.report }}

runs:
  using: composite
  steps:
    - id: install
      name: Install goldgate
      shell: bash
      env:
        GOLDGATE_ACTION_SUITE: ${{ inputs.suite }}
        GOLDGATE_ACTION_COMMAND: ${{ inputs.command }}
        GOLDGATE_ACTION_ARGS: ${{ inputs.args }}
        GOLDGATE_ACTION_SHARD: ${{ inputs.shard }}
        GOLDGATE_ACTION_EXTRAS: ${{ inputs.extras }}
        GOLDGATE_ACTION_DIRECTORY: ${{ inputs.working-directory }}
        GOLDGATE_ACTION_NAME: ${{ inputs.name }}
        GOLDGATE_ACTION_COMMENT: ${{ inputs.comment }}
      run: exec python -IB "$GITHUB_ACTION_PATH/action" install

    - name: Download the shards
      if: inputs.command == 'merge'
      continue-on-error: true # merge says which are missing
      uses: actions/download-artifact@v7
      with:
        pattern: ${{ steps.install.outputs.artifact }}-shard-*
        path: ${{ steps.install.outputs.folder }}/shards
        merge-multiple: true

    - name: Restore what earlier attempts found
      if: steps.install.outputs.attempts != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.install.outputs.attempts }}
        key: ${{ steps.install.outputs.attempts-key }}
        restore-keys: ${{ steps.install.outputs.artifact }}-attempts-

    - id: run
      name: Run goldgate
      shell: bash
      env:
        GOLDGATE_ACTION_FOLDER: ${{ steps.install.outputs.folder }}
      run: exec python -IB "$GITHUB_ACTION_PATH/action" run

    - name: Save it for the next attempt
      if: always() && steps.run.outputs.new-attempt == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.install.outputs.attempts }}
        key: ${{ steps.install.outputs.attempts-key }}

    - name: Upload the report
      if: always() && steps.install.outputs.report != ''
      continue-on-error: true
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.install.outputs.artifact }}
        path: ${{ steps.install.outputs.report }}
        overwrite: true

    # The only step that has the token. It imports nothing that the job installed.
    - name: Write the summary and the comment
      if: always() && steps.install.outputs.folder != ''
      continue-on-error: true
      shell: bash
      env:
        GOLDGATE_ACTION_FOLDER: ${{ steps.install.outputs.folder }}
        GOLDGATE_ACTION_TOKEN: ${{ inputs.token }}
      run: exec python -IBS "$GITHUB_ACTION_PATH/action" publish

    - name: End with goldgate's exit code
      if: always()
      shell: bash
      env:
        CODE: ${{ steps.run.outputs.exit-code || steps.install.outputs.exit-code || '3' }}
      run: exit "$CODE"
