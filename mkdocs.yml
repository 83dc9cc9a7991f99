site_name: coachable
strict: true
use_directory_urls: false # So that the site also opens from disk.
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [docs/hooks.py]
exclude_docs: "*.py\n__pycache__/"
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            # A pydantic model's arguments are its fields, which are in no signature.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
nav:
  - index.md
  - Tutorial: [tutorial.md]
  - How-to guides: [data.md, rating.md, effort.md, explaining.md, review.md, teams.md, python.md, deploying.md, comparing.md, devices.md, extending.md]
  - Explanation: [asking.md, methods.md, results.md, reproduction.md, speed.md, architecture.md]
  - Reference: [reference.md, api.md, models.md, tables.md, inputs.md, report.md, http.md]
