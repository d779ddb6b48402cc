"""The `packshot` command. Results go to standard output; progress and errors to standard error."""

import os
import pkgutil
import warnings
from collections import UserDict
from typing import Any

import click

# Where each is, and its line in the help. Importing them all would double the time of `--help`.
COMMANDS = {
    "backup": ("server_commands:backup", "Save a catalog in one file."),
    "check": ("upkeep_commands:check", "Look for damage in a catalog."),
    "cluster": ("server_commands:cluster", "Run a catalog as Ray actors, on this machine or on many."),
    "delete": ("product_commands:delete", "Remove products with their images."),
    "demo": ("search_commands:demo", "Draw a small catalog and photos of it, and search them."),
    "duplicates": ("product_commands:duplicates", "List products that have the same image."),
    "evaluate": ("evaluate_command:evaluate", "Measure accuracy and speed on labelled photos."),
    "get": ("product_commands:get", "Print products as JSON."),
    "ingest": ("ingest_command:ingest", "Load product images into a catalog, new or not."),
    "list": ("product_commands:list_products", "Print products in the order of their ids."),
    "reindex": ("upkeep_commands:reindex", "Build a catalog again from its stored pictures."),
    "restore": ("server_commands:restore", "Load a backup."),
    "search": ("search_commands:search", "Say which product each photo shows, and where."),
    "serve": ("server_commands:serve", "Serve a catalog from this process."),
    "train": ("train_command:train", "Learn vocabularies from your own images."),
    "update": ("product_commands:update", "Change products' metadata."),
}


class _ImportedOnUse(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        place, _ = self.data[name]
        return pkgutil.resolve_name(f"packshot.client.{place}")


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        """Expected errors become one line and exit status 1."""
        from packshot.client.notices import showing_notices
        from packshot.client.output import printable
        from packshot.proto.errors import PackshotError

        warnings.filterwarnings("ignore", module="PIL")  # about metadata that viewers ignore too
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # our errors say what its log would
        try:
            with showing_notices():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (PackshotError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(
    cls=_Commands, commands=_ImportedOnUse(COMMANDS), context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="packshot")
def main() -> None:
    """Find a catalog's product in a cluttered phone photo."""
