"""Build the manual with ``python -m sphinx -W docs docs/_build/html``."""

import os

# Builds the font cache now, or the first example to plot would announce it on standard error.
import matplotlib.font_manager  # noqa: F401

import mixedcog

project = "mixedcog"
author = copyright = "the mixedcog developers"
release = mixedcog.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_tables", "jupyter_execute", "**/.ipynb_checkpoints"]
default_role = "py:obj"

myst_enable_extensions = ["deflist", "dollarmath"]
myst_heading_anchors = 3

# Every example runs, and one that raises or warns fails the build.
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_timeout = 300
nb_execution_show_tb = True
nb_output_stderr = "warn"
nb_merge_streams = True
os.environ["TQDM_MININTERVAL"] = "1e9"  # No progress bars.

autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"mixedcog {release}"
html_static_path = ["_static"]
html_css_files = ["outputs.css"]
html_show_sourcelink = False


def _keep_summary_whole(app, what, name, obj, options, lines):
    """Napoleon would take the words before a colon for the type of a property."""
    if what == "property" and lines:
        lines[0] = lines[0].replace(": ", " – ")


def setup(app):
    app.connect("autodoc-process-docstring", _keep_summary_whole, priority=100)
