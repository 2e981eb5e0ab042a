"""Where the stages that run untrusted code do so: on this machine, or over SSH."""
