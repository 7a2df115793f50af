"""Sphinx's settings. The source folder is the repository's root, so a link works both there and on the site."""

from importlib.metadata import version as version_of

project = "cohort"
release = version_of("cmr-cohort")

extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "deploy/*.md", "cohort/weights/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the two hyphens of an option into a dash.

html_theme = "furo"
html_title = f"cohort {release}"
html_show_copyright = False
html_copy_source = False
