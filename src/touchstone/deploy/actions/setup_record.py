"""How far setup has come. It is kept in a repository variable, so any machine can go on from there."""

from typing import Literal

from pydantic import BaseModel, ValidationError

from touchstone.core.errors import Blocked
from touchstone.forges.github.admin import Admin

RECORD_VARIABLE = "TOUCHSTONE_APP_SETUP"


class Record(BaseModel):
    """The installation is `verified` with the App's key, or only `confirmed` by the operator."""

    step: Literal["started", "created", "confirmed", "verified"]
    app_id: int = 0
    app: str = ""
    page: str = ""
    date: str = ""

    def save(self, admin: Admin) -> None:
        admin.set_variable(RECORD_VARIABLE, self.model_dump_json(exclude_defaults=True))


def read_record(admin: Admin) -> Record | None:
    text = admin.variable(RECORD_VARIABLE)
    try:
        return Record.model_validate_json(text) if text else None
    except ValidationError:
        message = f"the repository's variable {RECORD_VARIABLE} is not as setup wrote it; delete it"
        raise Blocked("setup-incomplete", message) from None
