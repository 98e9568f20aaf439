site_name: fuzzyctl
site_description: From a plant to a small, readable fuzzy controller, compared fairly with PID
site_dir: build/site
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  site/*.py
  site/__pycache__/

# The site opens from disk and loads nothing from a network: no web fonts, and the search runs in a frame.
theme:
  name: material
  font: false
  palette: { primary: blue grey, accent: blue }
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
extra:
  generator: false
  polyfills: [site/iframe-worker.js]
extra_css: [site/style.css]

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences

hooks: [docs/site/hooks.py]
plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [build/api]
          options:
            extensions: [griffe_sphinx, docs/site/docstrings.py]
            allow_inspection: false
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start here:
      - index.md
      - tutorial.md
  - Guides:
      - logs.md
      - disturbances.md
      - hardware.md
      - mimo.md
      - robustness.md
      - proof.md
      - optimal.md
      - tuning.md
      - explorer.md
      - plugins.md
      - python.md
      - export.md
      - migrating.md
  - Reference:
      - scenarios.md
      - tasks.md
      - plants.md
      - simulation.md
      - design.md
      - inference.md
      - log_files.md
      - models.md
      - learning.md
      - files.md
      - firmware.md
      - Python API: [] # docs/site/hooks.py adds a page for each public module.
  - The project:
      - results.md
      - contributing.md
      - CHANGELOG.md
