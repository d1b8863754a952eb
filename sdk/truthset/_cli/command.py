"""The class of every command, which names flags in errors about parameters."""

from __future__ import annotations

from typing import Any

from typer.core import TyperCommand

from truthset_schemas.errors import InputError, ParameterError


class Command(TyperCommand):
    """A command that reports a `ParameterError` under the flag that sets the parameter."""

    def invoke(self, ctx: Any) -> Any:
        """Run the command."""
        try:
            return super().invoke(ctx)
        except ParameterError as error:
            if flag := self._flag(error, ctx.params):
                raise InputError(f"{flag} {error.problem}") from None
            raise

    def _flag(self, error: ParameterError, values: dict[str, Any]) -> str | None:
        name, setting = error.parameter, f"--set {error.parameter}"
        if any(text.startswith(f"{name}=") for text in values.get("settings") or ()):
            return setting
        for option in self.params:
            flag = option.opts[0]
            if flag.startswith("--") and name in (option.name, flag[2:].replace("-", "_")):
                return flag
        is_of_evaluator = (error.owner or "").endswith("Evaluator")
        return setting if is_of_evaluator and "settings" in values else None
