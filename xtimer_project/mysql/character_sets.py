"""Making the tables that an earlier release left in the database's default character set hold any text."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps

from timers.store import sql


def _narrow_tables() -> set[str]:
    return set(
        sql.column(
            "SELECT table_name FROM information_schema.tables "
            "WHERE table_schema = DATABASE() AND table_collation NOT LIKE 'utf8mb4%%'"
        )
    )


def _changes(model: Any, editor: Any) -> Iterator[tuple[str, list[Any]]]:
    # Not CONVERT TO, which would also change the columns that chose a character set and collation.
    yield "DEFAULT CHARACTER SET utf8mb4", []
    for field in model._meta.local_concrete_fields:
        kind = field.db_type(editor.connection)
        if kind.startswith(("varchar", "char", "longtext")) and "CHARACTER SET" not in kind:
            definition, params = editor.column_sql(model, field)
            definition = definition.replace(" PRIMARY KEY", "").replace(" UNIQUE", "")  # indexes stay
            yield (
                f"MODIFY `{field.column}` {definition.replace(kind, f'{kind} CHARACTER SET utf8mb4', 1)}",
                params,
            )


def widen() -> None:
    """For a migrated database. Other tables in it, and its default, are left as they are."""
    narrow = _narrow_tables() if sql.is_mysql() else set()
    for model in apps.get_models(include_auto_created=True):
        if model._meta.db_table in narrow and not model._meta.proxy:
            changes, params = zip(*_changes(model, sql.connection().schema_editor()), strict=True)
            sql.execute(f"ALTER TABLE `{model._meta.db_table}` {', '.join(changes)}", sum(params, []))
