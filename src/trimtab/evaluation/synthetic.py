"""A made-up conversation of any length: a depot's assistant works through one shipment after another."""

import random
from typing import Literal, NamedTuple

from trimtab.errors import ConfigError
from trimtab.evaluation.cases import Case
from trimtab.evaluation.turns import Writer
from trimtab.messages import Json
from trimtab.wire import wire_named

Language = Literal["en", "zh"]
_GOES_BACK_EVERY, _FURTHEST_BACK = 4, 40
"""In tasks. The reach is more than the default window, so that some values are in view and some archived."""


class _Script(NamedTuple):
    system: str
    places: list[str]
    goods: list[str]
    events: list[str]
    asks: list[str]
    done: str
    goes_back: str
    cancelled: str
    noted: str
    rules: list[str]


_SCRIPTS = {
    "en": _Script(
        "You run the dispatch desk of a freight depot. Use the tools, and answer briefly.",
        ["Aberdeen", "Bergen", "Cork", "Gdansk", "Ghent", "Lyon", "Malmo", "Porto", "Turin", "Vigo"],
        ["ball bearings", "ceramic tiles", "copper wire", "dried figs", "garden tools", "printer paper", "wool yarn"],
        ["scanned at the gate in {}", "held for inspection in {}", "loaded onto a trailer in {}", "weighed in {}"],
        [
            "Find shipment {id} and book it a slot to {place}.",
            "The {goods} for {place} are late. Look at {id} and get them on a truck.",
            "Next one: {id}, which should go to {place}.",
        ],
        "Shipment {id} is booked to {place} as {booking}.",
        "Go back to shipment {id} and cancel its booking.",
        "The booking for {id} is cancelled.",
        "Understood.",
        [
            "Never book a night slot without asking me.",
            "Weights go in kilograms, since our drivers can't read pounds.",
            "I want every delay reported to Ingrid on the same day.",
            "Anything fragile travels with Nordhaul and nobody else.",
            "Don't give customers the drivers' phone numbers.",
            "Our limit for a single booking is 2,400 euros.",
            "From now on, put the customs code in each confirmation.",
            "I can't stand long answers, so keep them to two sentences.",
            "Food must not share a trailer with chemicals.",
            "Dock 7 is out of use for the rest of the year.",
            "Always check the seal number before releasing a container.",
            "We stopped shipping on Sundays, so leave that day out of any plan.",
        ],
    ),
    "zh": _Script(
        "你负责货运站的调度台。请使用工具，回答要简短。",
        ["成都", "大连", "福州", "合肥", "昆明", "兰州", "宁波", "青岛", "武汉", "西安"],
        ["轴承", "瓷砖", "铜线", "干果", "园艺工具", "打印纸", "毛线"],
        ["已在{}入口扫描", "在{}等待查验", "已在{}装车", "已在{}称重"],
        [
            "查一下运单 {id}，订一个去{place}的车位。",
            "发往{place}的{goods}晚了，看看 {id}，安排装车。",
            "下一单：{id}，发往{place}。",
        ],
        "运单 {id} 已订好去{place}的车位，订位号 {booking}。",
        "回到运单 {id}，把它的订位取消。",
        "运单 {id} 的订位已取消。",
        "明白。",
        [
            "没问过我就不要订夜间车位。",
            "重量一律用公斤，司机看不懂磅。",
            "每次延误我都希望当天告诉林主管。",
            "易碎品只走北辰物流，别家不行。",
            "别把司机的手机号给客户。",
            "我们单次订位的上限是一万八千元。",
            "从现在起，每份确认单都写上海关编码。",
            "我不喜欢长篇大论，两句话说完就好。",
            "食品不能和化学品装同一辆车。",
            "七号月台今年都停用了。",
            "放行集装箱之前务必核对封条号。",
            "我们周日已经不发货了，排计划时跳过那天。",
        ],
    ),
}


def conversation(tasks: int, language: Language = "en", seed: int = 0) -> Case:
    """Rules are stated through the first half. Every few tasks, one needs a value from an earlier task."""
    if language not in _SCRIPTS:
        raise ConfigError(f"The language is one of {', '.join(_SCRIPTS)}, not {language!r}.")
    script, chance, write = _SCRIPTS[language], random.Random(seed), Writer(wire_named("chat"), "call")
    rules = chance.sample(script.rules, min(len(script.rules), 1 + tasks // 4))
    stated_at = {at * tasks // (2 * len(rules)): rule for at, rule in enumerate(rules)}
    messages: list[Json] = [{"role": "system", "content": script.system}]
    booked: list[Json] = []
    for task in range(tasks):
        if task in stated_at:
            messages += write.turn(stated_at[task], answer=script.noted)
        facts = {
            "id": f"SH-{chance.randrange(10**5, 10**6)}",
            "place": chance.choice(script.places),
            "goods": chance.choice(script.goods),
            "booking": f"BK{chance.randrange(10**6, 10**7)}",
        }
        pallet = f"PL{chance.randrange(10**6, 10**7)}"
        scans = [
            {
                "scan": chance.randrange(10**7, 10**8),
                "event": chance.choice(script.events).format(chance.choice(script.places)),
                "kg": chance.randrange(80, 900),
            }
            for _ in range(chance.randrange(2, 12))
        ]
        found = {"shipment": facts["id"], "goods": facts["goods"], "pallet": pallet, "scans": scans}
        messages += write.turn(
            chance.choice(script.asks).format(**facts),
            ("find_shipment", {"shipment": facts["id"]}, found),
            ("book_slot", {"pallet": pallet, "to": facts["place"]}, {"booking": facts["booking"]}),
            answer=script.done.format(**facts),
        )
        booked.append(facts)
        if task % _GOES_BACK_EVERY == _GOES_BACK_EVERY - 1:
            old = booked.pop(-chance.randint(1, min(len(booked), _FURTHEST_BACK)))
            cancel = ("cancel_booking", {"booking": old["booking"]}, {"cancelled": True})
            messages += write.turn(script.goes_back.format(**old), cancel, answer=script.cancelled.format(**old))
    return Case.of(messages, id=f"depot-{language}", rules=list(stated_at.values()))
