"""Judgements about the files in a patch."""
