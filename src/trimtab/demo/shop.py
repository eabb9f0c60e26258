"""What the tools of an invented bookshop print. The details are random, from a fixed seed."""

import json
from random import Random

TITLES = (
    "The Salt Orchard",
    "A Field Guide to Fog",
    "Nine Bridges",
    "Bread for Beginners",
    "The Quiet Engine",
    "Letters from the Lighthouse",
    "Moss and Mortar",
    "An Atlas of Small Islands",
    "Winter Arithmetic",
    "The Last Tram Home",
)
_TOWNS = ("Leeds", "Cork", "Ghent", "Dundee", "Porto", "Malmö", "Bath", "Lyon")
_PATHS = ("/", "/search", "/basket", "/checkout", "/account", "/gift-cards", "/authors", "/new")


class Shop:
    def __init__(self) -> None:
        self.pick = Random(1)

    def order(self, order_id: str, status: str, total: float) -> str:
        pick = self.pick
        items = [
            {"isbn": self._isbn(), "title": title, "quantity": 1, "shelf": self._shelf(), "gift_wrap": False}
            for title in pick.sample(TITLES, pick.randint(2, 4))
        ]
        steps = ("placed", "paid", "picked", "packed", status)
        events = [{"at": f"2025-03-{day:02}T{self._time()}Z", "event": step} for day, step in enumerate(steps, 3)]
        place = {"town": pick.choice(_TOWNS), "tracking": f"PF{pick.randrange(10**9):09}"}
        order = {"id": order_id, "status": status, "total_eur": total, "delivery": place}
        return json.dumps({**order, "items": items, "events": events}, ensure_ascii=False)

    def stock(self, rows: int) -> str:
        pick = self.pick
        lines = (
            f"{self._isbn()},{pick.choice(TITLES)},{self._shelf()},{pick.randrange(40)},{pick.randrange(6)}"
            for _ in range(rows)
        )
        return "\n".join(["isbn,title,shelf,on_hand,reserved", *lines])

    def log(self, rows: int, *notable: str) -> str:
        pick = self.pick
        lines = [f"INFO GET {pick.choice(_PATHS)} 200 {pick.randrange(9, 240)}ms" for _ in range(rows)]
        for line in notable:
            lines.insert(pick.randrange(rows // 3, rows), line)
        times = sorted(self._time() for _ in lines)
        return "\n".join(f"{time} {line}" for time, line in zip(times, lines, strict=True))

    def tests(self, module: str, failure: str = "") -> str:
        cases = ("empty", "single", "many", "unicode", "rounding", "limits", "repeat", "cancelled")
        lines = [f"tests/test_{module}.py::test_{case} PASSED" for case in cases]
        if failure:
            lines[-1] = lines[-1].replace("PASSED", f"FAILED\nE   {failure}")
        tally = f"{len(cases) - 1} passed, 1 failed" if failure else f"{len(cases)} passed"
        return "\n".join([*lines, f"{tally} in {self.pick.uniform(0.4, 3):.2f}s"])

    def _isbn(self) -> str:
        return f"978{self.pick.randrange(10**10):010}"

    def _shelf(self) -> str:
        return f"{self.pick.choice('ABCDEF')}{self.pick.randrange(1, 30)}"

    def _time(self) -> str:
        return f"{self.pick.randrange(8, 19):02}:{self.pick.randrange(60):02}:{self.pick.randrange(60):02}"
