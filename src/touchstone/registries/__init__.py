"""Lets installers read private registries through a proxy of the runner's, which alone holds the credentials."""
