site_name: kotree
site_description: Self-managed parameter search and job sizing for BOINC projects
# The built site opens from a folder, and loads nothing from another host.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [manual.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # What the reference shows is stable, so it shows only the members that it lists.
            members: false
            inherited_members: true
            show_bases: false
            show_source: false
            show_if_no_docstring: true
            show_root_heading: true
            show_labels: false
            heading_level: 3
            separate_signature: true
            line_length: 88
            docstring_style: google
            docstring_options:
              # A named tuple's signature is not seen. tests/test_api.py checks the parameters.
              warn_unknown_params: false

markdown_extensions:
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Run beside a BOINC server: boinc.md
      - Run on a cluster: clusters.md
      - Use any other system: ask-and-tell.md
      - Use a notebook, or Optuna: notebooks.md
      - Trade goals against each other: fronts.md
      - Screen with cheap runs: fidelity.md
      - Try settings of your own: settings.md
      - Import results: importing.md
      - Put a forecast in the goal: forecasts.md
      - Rehearse and compare: emulator.md
      - Run unattended: operation.md
      - Run several studies: neighbours.md
      - Install the validator: validator.md
  - Reference:
      - Commands: commands.md
      - The spec language: spec.md
      - Running a program: programs.md
      - Reading results: outputs.md
      - Files: files.md
      - Reports and the dashboard: reports.md
      - Setup and the daemon: boinc-reference.md
      - The doctor: doctor.md
      - Work units: work-units.md
      - Telemetry and job logs: telemetry-and-logs.md
      - Characterizing telemetry: characterize.md
      - Power and CPU forecasts: forecast-series.md
      - Energy models: forecast-energy.md
      - Queue-wait models: forecast-wait.md
      - Core-count models: forecast-cores.md
      - Python API: api.md
      - API reference: reference.md
  - How it works:
      - The search: search.md
      - The default search: auto.md
      - Noise, cost and conditions: auto-conditions.md
      - Fronts and fidelities: auto-trade-offs.md
      - The best setting: best.md
      - Predictions, importance and maps: maps.md
      - Job lengths: lengths.md
      - How much work to queue: sizing.md
      - Trusting volunteers: trust.md
      - The emulator: emulator-model.md
  - Measurements:
      - Measured results: results.md
      - The KOTree: paper-kotree.md
      - Power and CPU: paper-power.md
      - Energy: paper-energy.md
      - Queue waits: paper-waits.md
      - Core counts: paper-cores.md
  - Development:
      - Architecture: architecture.md
      - Working on kotree: development.md
