"""Each contestant in turn, round after round, so that a drifting machine favours none."""

from collections.abc import Callable, Sequence
from statistics import median

from cases import Contestant

Figures = dict[str, float]  # of one measurement, by name
Results = dict[str, list[Figures]]  # of each contestant, by round


def in_rounds(contestants: Sequence[Contestant], rounds: int,
              measure: Callable[[Contestant], Figures]) -> Results:
    """Prints the first figure of each measurement, and then the medians of all."""
    results: Results = {contestant.name: [] for contestant in contestants}
    for number in range(rounds):
        first = number % len(contestants)
        for contestant in [*contestants[first:], *contestants[:first]]:
            results[contestant.name].append(measure(contestant))
        print(f"  round {number + 1}: " + ", ".join(
            f"{name} {next(iter(runs[-1].values())):.2f}" for name, runs in results.items()), flush=True)
    columns = list(results[contestants[0].name][0])
    print(f"  {'medians':12}" + "".join(f"{column:>14}" for column in columns))
    for name, runs in results.items():
        print(f"  {name:12}" + "".join(f"{median(run[column] for run in runs):14.2f}" for column in columns))
    return results


def verdict(what: str, column: str, above: list[Figures], below: list[Figures], peer: str,
            target: float | None) -> bool:
    """Whether the median ratio, taken within each round, reaches the target."""
    ratios = [upper[column] / lower[column] for upper, lower in zip(above, below)]
    met = target is None or median(ratios) >= target
    wanted = "" if target is None else f"; target {target:.2f}x {'met' if met else 'MISSED'}"
    print(f"  {what}: {median(ratios):.2f}x {peer} ({min(ratios):.2f}-{max(ratios):.2f}){wanted}")
    return met
