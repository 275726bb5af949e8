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
  - Getting started:
      - Tutorial: tutorial.md
      - Beside a BOINC server: boinc.md
      - On a cluster: clusters.md
      - Any other system, or by hand: ask-and-tell.md
      - In a notebook, and in Optuna: notebooks.md
  - Trade-offs:
      - Several goals: fronts.md
      - Cheap runs and dear ones: fidelity.md
  - Reference:
      - The spec language: spec.md
      - Running a program: programs.md
      - Reading results: outputs.md
      - Commands: commands.md
      - Settings of your own: settings.md
      - Importing results: importing.md
      - Files: files.md
      - Reports and the dashboard: reports.md
      - Rehearsing and comparing: emulator.md
  - Forecasts:
      - Forecasts in the goal: forecasts.md
      - Telemetry and job logs: telemetry-and-logs.md
      - Power and CPU: forecast-series.md
      - Energy: forecast-energy.md
      - Queue waits: forecast-wait.md
      - Core counts: forecast-cores.md
      - Characterizing telemetry: characterize.md
  - Operation:
      - Running unattended: operation.md
      - The doctor: doctor.md
      - Several studies and other apps: neighbours.md
      - Work units: work-units.md
      - How much work to queue: sizing.md
      - Trusting volunteers: trust.md
      - The validator: validator.md
  - For programmers:
      - Python API: api.md
      - API reference: reference.md
      - Architecture: architecture.md
      - Development: development.md
  - Methods and results:
      - How the search works: search.md
      - The default search: auto.md
      - Noise, cost and conditions: auto-conditions.md
      - The best setting: best.md
      - Predictions, importance and maps: maps.md
      - Measured results: results.md
  - Replications:
      - The KOTree: paper-kotree.md
      - Power and CPU: paper-power.md
      - Energy: paper-energy.md
      - Queue waits: paper-waits.md
      - Core counts: paper-cores.md
