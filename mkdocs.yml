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
nav:
  - index.md
  - Jobs: [data.md, training.md, evaluating.md, asking.md, rating.md, review.md, learning.md, spend.md, deploying.md, extending.md]
  - Look-up: [reference.md, api.md, methods.md, architecture.md]
  - Measured: [results.md, reproduction.md]
