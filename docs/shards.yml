# Scans on four systems, and judges the merged results. The repository variable ORTMATRIX_SOURCE
# holds `git+` and the address of your clone of ortmatrix.
name: onnxruntime
on: [push]
env:
  MODEL: models/model.onnx
  TARGET: ">=1.24"
  SOURCE: ${{ vars.ORTMATRIX_SOURCE }}
defaults:
  run:
    shell: bash
jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      runtimes: ${{ steps.list.outputs.runtimes }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - run: pip install "$SOURCE"
      - id: list
        run: |
          ids=$(ortmatrix runtimes --target "$TARGET" --no-emulate --format json | jq -c '[.runtimes[].id]')
          echo "runtimes=$ids" >> "$GITHUB_OUTPUT"
  scan:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
        runtime: ${{ fromJSON(needs.plan.outputs.runtimes) }}
    runs-on: ${{ matrix.os }}
    env:
      RUNTIME: ${{ matrix.runtime }}
      ORTMATRIX_CACHE: ${{ github.workspace }}/.ortmatrix-cache
    steps:
      - uses: actions/checkout@v6
        with: { lfs: true }
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: actions/cache@v5
        with:
          path: .ortmatrix-cache
          key: ortmatrix-${{ matrix.os }}-${{ matrix.runtime }}-${{ hashFiles('models/**') }}
          restore-keys: ortmatrix-${{ matrix.os }}-${{ matrix.runtime }}-
      - run: pip install "$SOURCE"
      # Codes 1 and 3 are results, which the last job judges.
      - run: ortmatrix scan "$MODEL" --runtime "$RUNTIME" || [[ $? == [13] ]]
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ strategy.job-index }}
          path: ortmatrix-report/*/matrix.json
          if-no-files-found: error
  gate:
    needs: scan
    # A job that is skipped would count as passed.
    if: always()
    runs-on: ubuntu-latest
    steps:
      - run: test "${{ needs.scan.result }}" = success
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - run: pip install "$SOURCE"
      - uses: actions/download-artifact@v8
        with: { path: shards }
      - run: |
          ortmatrix report shards/*/*/matrix.json --target "$TARGET" --format markdown \
            >> "$GITHUB_STEP_SUMMARY"
