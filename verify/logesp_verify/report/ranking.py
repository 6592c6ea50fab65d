"""Which method wins where. Only a method that passed verification can win."""

from collections.abc import Iterable

from logesp_verify.support.strict_json import Json

#: Medians closer than this ratio are called a tie.
TIE = 1.15
YARDSTICK = {"value": "torch.softmax", "gradient": "torch.softmax", "loss": "cross_entropy"}


def select(items: Iterable[Json], **wanted: object) -> list[Json]:
    return [item for item in items if all(item[key] == value for key, value in wanted.items())]


def measured(points: Iterable[Json]) -> list[Json]:
    return [point for point in points if not isinstance(point["value"], str)]


def passing(verify: Json) -> list[str]:
    """The methods that passed some case and failed none."""

    def total(name: str, verdict: str) -> int:
        return sum(result["counts"][verdict] for result in select(verify["results"], method=name))

    names = [candidate["name"] for candidate in select(verify["candidates"], kind="method")]
    return [name for name in names if total(name, "passed") and not total(name, "failed")]


def ranked(points: Iterable[Json], verify: Json) -> list[Json]:
    """The measured points of passing methods, smallest first."""
    names = passing(verify)
    return sorted((p for p in measured(points) if p["method"] in names), key=lambda point: point["value"])


def winners(ranking: list[Json]) -> list[str]:
    """The first of a ranking, and those tied with it."""
    return [point["method"] for point in ranking if point["value"] <= TIE * ranking[0]["value"]]


def worst_error(cell: Json) -> float | None:
    """The largest error in a cell of ``by_tau``, over every measure."""
    return max(map(float, cell["errors"].values()), default=None)
