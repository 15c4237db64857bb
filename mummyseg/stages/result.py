"""What a stage that writes blocks tells its caller."""

from pathlib import Path

from pydantic import BaseModel


class StageResult(BaseModel):
    output: Path
    blocks: int
    computed: int
    """The others were already done."""
