"""Holds only the module name that deployed Kubernetes manifests start."""
