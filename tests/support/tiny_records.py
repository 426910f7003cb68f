"""A record whose values are so short that even a random model finishes it."""

import pydantic


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=12)
    age: int = pydantic.Field(ge=0, le=130)
    home_city: str = pydantic.Field(max_length=12)


CHAT = [{"role": "user", "content": "Maria Lopez, 34, lives in Valencia. As JSON: name, age, home_city."}]
