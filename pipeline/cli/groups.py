"""Command groups that import a command only when it runs, and that guide a person who mistypes.

A group lists a `LazyCommand` in the place of each real one. That is enough for the group's help
and for completion, so `punchlog --help` stays quick however much the commands import.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click


class LazyCommand(click.Command):
    """Stands in for a command that is not imported yet.

    `target` is "module:function", relative to this package. The command has the function's name,
    less any underscore at its end. `summary` repeats the first sentence of the function's
    docstring, and a test keeps the two alike.
    """

    def __init__(self, target: str, summary: str, *, is_group: bool = False) -> None:
        self._module, self._function = target.split(":")
        super().__init__(self._function.removesuffix("_").replace("_", "-"), help=summary)
        self.is_group = is_group

    def load(self) -> click.Command:
        module = import_module(f"{__package__}.{self._module}")
        command: click.Command = getattr(module, self._function)
        return command


class LazyGroup(click.Group):
    """A click group that replaces a `LazyCommand` with the real one when it is chosen."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command.load() if isinstance(command, LazyCommand) else command, rest


class GuidingGroup(LazyGroup):
    """The top-level group. It lists its commands by topic, and gives hints after a mistake."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._topics: dict[str, Sequence[click.Command]] = {}

    def add_topic(self, title: str, *commands: click.Command) -> None:
        self._topics[title] = commands
        for command in commands:
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        column = max(map(len, self.commands))
        for title, commands in self._topics.items():
            # A sentence that is too long for its line is wrapped, and never cut.
            rows = [(f"{each.name:{column}}", each.get_short_help_str(200)) for each in commands]
            with formatter.section(title):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name == "help":
            return super().resolve_command(ctx, [*args[1:], "--help"])
        is_unknown = name not in self.commands and not ctx.resilient_parsing
        if is_unknown and (meant := self._suggest(name)):
            ctx.fail(f"No such command {name!r}. You may mean {' or '.join(meant)}.")
        return super().resolve_command(ctx, args)

    def _suggest(self, name: str) -> list[str]:
        """Returns the options and subcommands that have exactly this name, as commands to type."""
        words = [f"--{name}" for option in self.params if f"--{name}" in option.opts]
        for each in self.commands.values():
            group = each.load() if isinstance(each, LazyCommand) and each.is_group else each
            if isinstance(group, click.Group) and name in group.commands:
                words.append(f"{group.name} {name}")
        return [f"`punchlog {each}`" for each in words]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if isinstance(error, click.NoSuchOption) and error.option_name == "--data":
                hint = "--data goes before the command, as in: punchlog --data DIR status"
            elif error.message.startswith("Got unexpected extra argument"):
                hint = f'{error.message}. Put a name that has spaces in quotes, as in "Front door".'
            else:
                raise
            raise click.UsageError(hint, error.ctx) from None
