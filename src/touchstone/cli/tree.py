"""Builds one parser for all commands. This imports every command, so only completion and the reference use it."""

from argparse import Action, ArgumentParser, _SubParsersAction
from collections.abc import Iterator, Mapping

from touchstone.cli.dispatch import COMMANDS, DESCRIPTION, GROUPS, Parser, add_global_options, configure_command


def whole_parser() -> ArgumentParser:
    parser = Parser(prog="touchstone", description=DESCRIPTION)
    add_global_options(parser)
    _add_commands(parser, [], COMMANDS)
    return parser


def walk(parser: ArgumentParser, summary: str = DESCRIPTION) -> Iterator[tuple[ArgumentParser, str]]:
    """This parser and all below it, each with its summary."""
    yield parser, summary
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for entry in action._choices_actions:
                yield from walk(action.choices[entry.dest], entry.help or "")


def arguments(parser: ArgumentParser) -> list[Action]:
    """The parser's options and positional arguments, without --help and subcommands."""
    return [action for action in parser._actions if action.dest != "help" and not isinstance(action, _SubParsersAction)]


def _add_commands(parent: ArgumentParser, words: list[str], commands: Mapping[str, str]) -> None:
    chooser = parent.add_subparsers(required=True, metavar="COMMAND", prog=parent.prog)
    for name, summary in commands.items():
        parser = chooser.add_parser(name, help=summary, description=summary)
        if not words and name in GROUPS:
            _add_commands(parser, [name], GROUPS[name])
        else:
            configure_command(parser, [*words, name])
