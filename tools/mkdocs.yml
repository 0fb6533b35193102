# tools/docs.py copies this beside the pages, and adds their order.
site_name: spawnloader
docs_dir: pages
use_directory_urls: false # The site then works from a folder, without a server.
theme:
  name: material
  font: false
  features: [content.code.copy]
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../python]
          options:
            filters: ["!^_"]
            merge_init_into_class: true
            members_order: source
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
