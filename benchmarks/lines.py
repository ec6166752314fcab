"""One line of the benchmark table."""

from typing import NamedTuple


class Line(NamedTuple):
    work: str
    measured: str
    aim: str = ""
    met: bool | None = None
    detail: str = ""

    def markdown(self) -> str:
        verdict = {True: ": met", False: ": **missed**", None: ""}[self.met]
        return f"| {self.work} | {self.measured} | {self.aim}{verdict} | {self.detail} |"


def at_least(work: str, ratio: float, aim: float, detail: str = "") -> Line:
    return Line(
        work, f"{ratio:.{int(ratio < 20)}f} × faster", f"{aim:g} ×", bool(ratio >= aim), detail
    )


def at_most(work: str, value: float, aim: float, style: str, detail: str = "") -> Line:
    return Line(
        work, style.format(value), f"at most {style.format(aim)}", bool(value <= aim), detail
    )
