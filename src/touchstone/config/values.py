"""The kinds of single value that configuration holds, each with its check."""

from typing import Annotated

from pydantic import AfterValidator, Field

from touchstone.core.schedule import Schedule

Text = Annotated[str, Field(pattern=r"\S")]
Argv = Annotated[list[str], Field(min_length=1)]
ScheduleText = Annotated[str, AfterValidator(lambda text: str(Schedule.parse(text)))]
BranchName = Text
EndpointUrl = Text
InsidePath = Text
Label = Text
LoopName = Text
MergeWindow = Text
PoolName = Text
SecretReference = Text
ServerUrl = Text
Slug = Text
TimeZoneName = Text
VariableName = Text
