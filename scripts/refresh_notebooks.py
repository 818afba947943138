"""Execute notebooks in place, from the shipped recordings alone. With no names, all of them."""

import os
import sys
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

from fsra.cli.notebooks import every, find


def main(names: list[str]) -> None:
    with TemporaryDirectory() as scratch:
        os.environ.update(FSRA_CACHE=f"{scratch}/cache", FSRA_FIGURES=scratch)
        for path in [find(name) for name in names] or every():
            notebook = nbformat.read(path, as_version=4)
            quiet = ["--IPKernelApp.log_level=CRITICAL"]
            NotebookClient(notebook, record_timing=False, extra_arguments=quiet).execute()
            for cell in notebook.cells:
                if "not-committed" in cell.metadata.get(
                    "tags", ()
                ):  # it follows third-party prices
                    for output in cell.outputs:
                        output.get("data", {}).pop("text/html", None)
            notebook.metadata.language_info = {"name": "python"}
            nbformat.write(notebook, path)
            print(path.name)


if __name__ == "__main__":
    main(sys.argv[1:])
