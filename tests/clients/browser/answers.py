"""What the tests' questions expect. The site imports it too, to check an answer."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field, field_validator


class Address(BaseModel):
    postcode: str

    @field_validator("postcode")
    @classmethod
    def is_served(cls, postcode):
        if postcode == "0000":
            raise ValueError("We don't collect from there.")
        return postcode


class Collection(BaseModel):
    address: Address
    day: date
    parcels: int = Field(ge=1, description="How many boxes there are.")
    is_fragile: bool
    times: list[Literal["morning", "evening"]]
    names: list[str] = []
    note: str | None
    floor: float = 1.5
