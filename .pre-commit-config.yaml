repos:
  - repo: local
    hooks:
      - id: format
        name: clang-format and ruff
        entry: python dev.py format
        language: system
        pass_filenames: false
