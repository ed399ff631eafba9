"""Build the manual with ``python -m sphinx -W docs docs/_build/html``.

The pages already hold their results, which refresh.py writes, so the build runs no example.
"""

import re

import mixedcog

project = "mixedcog"
author = copyright = "the mixedcog developers"
release = mixedcog.__version__

extensions = ["myst_nb"]
exclude_patterns = ["_build", "_tables", "jupyter_execute", "**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"
smartquotes = False

html_theme = "furo"
html_title = f"mixedcog {release}"
html_static_path = ["_static"]
html_css_files = ["outputs.css"]
html_show_sourcelink = False


def _toctree(pages, *options):
    return "\n".join(["\n```{toctree}", ":hidden:", *options, "", *pages, "```\n"])


def _add_navigation(app, name, source):
    """Make the sidebar from the two index pages' links, so that they need no directives."""
    if name == "index":
        for section in source[0].split("\n## ")[1:]:
            pages = re.findall(r"^- \[.*?\]\((.*?)\.md\)", section, re.MULTILINE)
            source[0] += _toctree(pages, f":caption: {section.splitlines()[0]}")
    elif name == "labs/index":
        labs = re.findall(r"\]\((.*?\.ipynb)\)", source[0])
        downloads = ", ".join(f"{{download}}`{lab}`" for lab in labs)
        source[0] += f"\nDownload: {downloads}.\n{_toctree(labs)}"


def setup(app):
    app.connect("source-read", _add_navigation)
