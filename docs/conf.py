"""Sphinx settings. The API reference is generated from each public module's ``__all__``."""

import importlib
import inspect
from pathlib import Path

import foldwise

PUBLIC_MODULES = [
    "foldwise",
    "foldwise.sharing",
    "foldwise.stats",
    "foldwise.study",
    "foldwise.testing",
]

project = "foldwise"
release = foldwise.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the types.
numpydoc_show_class_members = False
toc_object_entries = False

html_show_copyright = False
html_theme_options = {"page_width": "1200px"}  # The tables are wide.


def is_ours(value):
    """Tell whether a class, function or property is defined in foldwise."""
    function = value.fget if isinstance(value, property) else value
    return (getattr(function, "__module__", None) or "").startswith("foldwise")


def write_module_page(module_name):
    """Write the page that lists a module's public names, each of which gets a page of its own."""
    module = importlib.import_module(module_name)
    names = [name for name in module.__all__ if is_ours(getattr(module, name))]
    lines = [module_name, "=" * len(module_name), "", f".. automodule:: {module_name}", ""]
    lines += [".. autosummary::", "   :toctree: names", "   :signatures: none", ""]
    lines += [f"   {name}" for name in names]
    page = Path(__file__).parent / "reference" / "generated" / f"{module_name}.rst"
    page.parent.mkdir(exist_ok=True)
    page.write_text("\n".join(lines) + "\n")


def skip_foreign_member(app, what, name, value, skip, options):
    """Leave out inherited members: scikit-learn's docstrings link into its own manual."""
    if name.startswith("_") or not is_ours(value) or not inspect.getdoc(value):
        return True
    return None


def setup(app):
    """Write the modules' pages before Sphinx looks for its sources."""
    for module_name in PUBLIC_MODULES:
        write_module_page(module_name)
    app.connect("autodoc-skip-member", skip_foreign_member)
