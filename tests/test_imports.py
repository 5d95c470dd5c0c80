"""No two files of the package import each other, directly or through others. `lint-imports` checks layers."""

import graphlib
import re

import grimp
import pytest

# grimp reads no compiled module, and takes `from package import _compiled` for a use of the package itself.
COMPILED = re.compile(r"from [\w.]+ import _(host|inject|kernels|search)\b[^,]*$")


def sort_by_imports(package):
    graph = grimp.build_graph(package, cache_dir=None)
    needs = {
        module: {
            other
            for other in graph.find_modules_directly_imported_by(module)
            for use in graph.get_import_details(importer=module, imported=other)
            if not COMPILED.match(use["line_contents"])
        }
        for module in graph.modules
    }
    return list(graphlib.TopologicalSorter(needs).static_order())


def test_no_files_import_each_other():
    order = sort_by_imports("slhlab")
    assert order.index("slhlab.errors") < order.index("slhlab.faults.forgery")


def test_a_circle_is_found_though_it_hides_in_a_function(tmp_path, monkeypatch):
    (package := tmp_path / "circular").mkdir()
    for name, text in {"__init__": "", "a": "import circular.b", "b": "def f():\n import circular.a"}.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(graphlib.CycleError):
        sort_by_imports("circular")
