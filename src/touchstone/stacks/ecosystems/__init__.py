"""One module for each row of `ECOSYSTEMS` in core/catalog.py. go.py and cargo.py are the simplest examples.

Each has `packages(scan)`, which finds its manifests in `scan.tree`, filters their folders with
`scan.select_projects`, and gives a `Package` for each project.
"""
