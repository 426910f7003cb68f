"""Extraction tasks: everyday types, each with four short texts. The texts are model-written."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address
from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field, HttpUrl


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=130)
    city: str
    job: str | None = None


class Product(BaseModel):
    name: str
    price: Decimal = Field(max_digits=8, decimal_places=2)
    currency: Literal["USD", "EUR", "GBP"]
    in_stock: bool


class Meeting(BaseModel):
    title: str
    day: date
    starts: time
    attendees: set[str]


class Mood(Enum):
    POSITIVE = "positive"
    NEUTRAL = "neutral"
    NEGATIVE = "negative"


class Review(BaseModel):
    product: str
    stars: int = Field(ge=1, le=5)
    mood: Mood
    confidence: float = Field(ge=0, le=1)


class Article(BaseModel):
    title: str = Field(max_length=80)
    url: HttpUrl
    published: date
    tags: set[str] = Field(max_length=4)


class Ingredient(BaseModel):
    name: str
    grams: float


class Recipe(BaseModel):
    dish: str
    cooking_time: timedelta
    ingredients: list[Ingredient] = Field(max_length=4)


class Login(BaseModel):
    user: str = Field(pattern=r"^\w+$")
    address: IPv4Address
    at: datetime
    succeeded: bool


class Card(BaseModel):
    method: Literal["card"] = "card"
    last_digits: str = Field(pattern="^[0-9]{4}$")


class Transfer(BaseModel):
    method: Literal["transfer"] = "transfer"
    bank: str


class Payment(BaseModel):
    id: UUID
    amount: Decimal
    paid_by: Annotated[Card | Transfer, Field(discriminator="method")]


class Sales(BaseModel):
    company: str
    units_by_year: dict[int, int]


class Place(BaseModel):
    name: str
    country_code: str = Field(pattern="^[A-Z]{2}$")
    coordinates: tuple[float, float]
    population: int | None = None


TEXTS = {
    Person: [
        "Maria Gonzalez, 34, works as a nurse in Valencia.",
        "At 71, retired pilot Tom Okafor still lives in Leeds.",
        "Yuki Tanaka is a 28-year-old chef from Osaka.",
        "The student Lena Fischer, aged 19, has just moved to Vienna.",
    ],
    Product: [
        "The Aero kettle costs $39.99 and is in stock.",
        "Sold out: the oak desk lamp, at 54.50 euros.",
        "We have plenty of wool socks, for £7.25 a pair.",
        "The X200 headphones are available now for $129.",
    ],
    Meeting: [
        "Budget review on 2025-03-14 at 09:30, with Ana and Raj.",
        "Sam, Li and Omar hold the design sync on 2 June 2025 at 14:00.",
        "The hiring panel meets on 2025-11-05 at 16:15: Eva and Noor.",
        "Kick-off with Jon and Mia, 8 January 2026, 10:00.",
    ],
    Review: [
        "I love this blender, five stars!",
        "The tent leaked on the first night. One star.",
        "An average phone case that does its job. Three stars.",
        "Great running shoes, though a bit narrow. Four stars.",
    ],
    Article: [
        "'Bees in Winter' (https://example.org/bees), published 2024-01-12, is about nature and insects.",
        "On 3 May 2023, https://example.com/rust-tips ran 'Ten Rust Tips', on programming.",
        "'Cheap Rail Travel' appeared on 2022-09-30 at https://example.net/rail. Topics: travel, money.",
        "Read 'Sleep and Memory' at https://example.org/sleep, from 2021-06-18, under science and health.",
    ],
    Recipe: [
        "Pancakes take 20 minutes, with 200 g of flour and 300 g of milk.",
        "For tomato soup, simmer 800 g of tomatoes and 100 g of onion for 45 minutes.",
        "Shortbread: 150 g butter, 75 g sugar, 225 g flour. Bake for 25 minutes.",
        "Cook 250 g of rice with 500 g of water for 12 minutes.",
    ],
    Login: [
        "2025-02-01 08:15:22 user alice logged in from 192.168.1.20",
        "Failed login for bob_77 from 10.0.0.5 at 2025-07-19 23:04:10",
        "carol signed in from 172.16.4.9 on 2024-12-24 at 18:00:00",
        "2025-05-05 05:05:05 wrong password, user root, address 203.0.113.7",
    ],
    Payment: [
        "Payment 3f2b8c1e-7a4d-4e0b-9c55-1d2e3f4a5b6c of $12.50 was made by the card ending in 4242.",
        "A transfer of 980.00 from Harbour Bank settled payment 9a1c0d52-33be-4f6a-8d10-77aa01bc23de.",
        "Card 0005 paid 7.99, reference 0b7e6f90-12cd-4a3b-b456-9e8d7c6b5a40.",
        "Payment 5d4c3b2a-1f0e-4d9c-a8b7-665544332211: 1,250.75 by transfer from Union Savings.",
    ],
    Sales: [
        "Voltbike sold 1200 units in 2021 and 3400 in 2022.",
        "In 2019 Penco shipped 560 units, in 2020 just 90, and in 2021 it shipped 700.",
        "Nordlamp's sales were 15000 in 2023 and 18200 in 2024.",
        "Kitewerk sold 45 units in 2018.",
    ],
    Place: [
        "Lyon, France, lies at 45.76 N, 4.84 E and has 522,000 people.",
        "Mount Fuji in Japan stands at 35.36, 138.73.",
        "Porto (Portugal) is at 41.15, -8.61, with a population of 232,000.",
        "Perth in Australia is at latitude -31.95 and longitude 115.86.",
    ],
}


def extraction_messages(kind, text):
    fields = ", ".join(kind.model_fields)
    return [{"role": "user", "content": f"{text}\n\nExtract this as JSON with the keys {fields}."}]
