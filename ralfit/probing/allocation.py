"""Turns probe accuracies into LoRA ranks."""

import random
from collections.abc import Mapping, Sequence

from ralfit.config import AllocateConfig
from ralfit.errors import InputError
from ralfit.model.sites import ModuleMap, Site
from ralfit.progress import notice

ProbeRow = dict[str, str | float | None]  # a line of a table


def apportion(shares: Sequence[float], budget: int) -> list[int]:
    """Integers in proportion to the shares that sum to the budget: the largest remainders are rounded up."""
    total = sum(shares)
    exact = [share / total * budget for share in shares]
    ranks = [int(value) for value in exact]
    for index in sorted(range(len(ranks)), key=lambda each: ranks[each] - exact[each])[: budget - sum(ranks)]:
        ranks[index] += 1
    return ranks


def ranks_for(accuracies: Sequence[float], config: AllocateConfig) -> list[int]:
    """rank = budget * Corr^sharpness / sum(Corr^sharpness), with Corr = 2 * (accuracy - 0.5)."""
    margins = [2 * (accuracy - 0.5) for accuracy in accuracies]
    correlations = [abs(margin) if config.reward_below_chance else max(margin, 0) for margin in margins]
    top = max(correlations)
    shares = [(each / top) ** config.sharpness if top else 1 for each in correlations]
    return apportion(shares, config.mean_rank * len(shares))


def adaptable(modules: ModuleMap, config: AllocateConfig) -> list[Site]:
    """The modules that hold a target matrix. Any that should and do not are reported."""
    missed, targets = list(modules.missed), config.targets
    for site in modules.sites:
        expected = set("" if targets == "all" else targets) & set("ud" if site.kind.endswith("ffn") else "qvo")
        missed += [f"{site.name} (no separate {role.upper()} matrix)" for role in sorted(expected - set(site.matrices))]
    sites = [site for site in modules.sites if site.has_any(config.roles)]
    if not sites:
        raise InputError(f"this model has no matrix that allocate.targets={targets} can adapt: {', '.join(missed[:2])}")
    if missed:
        notice(f"{len(missed)} modules cannot be adapted and stay as they are: {', '.join(missed[:4])}.")
    return sites


def allocate(
    modules: ModuleMap, accuracies: Mapping[str, float] | None, config: AllocateConfig, shuffle: int | None = None
) -> dict[str, int]:
    """The rank of every target matrix; 0 leaves it out. Without accuracies the ranks are uniform.

    `shuffle` seeds the control in which the same ranks go to other modules.
    """
    sites = adaptable(modules, config)
    lowest = int(config.skip_lowest * (1 + max(site.layer for site in sites)))
    sites = [site for site in sites if site.layer >= lowest]
    if accuracies is None:
        ranks = [config.mean_rank] * len(sites)
    else:
        values = [accuracies[site.name] for site in sites]
        ranks = ranks_for(values, config)
        if max(values) <= 0.5 and len(set(ranks)) == 1:
            notice("No probe beat chance, so the ranks are uniform.")
    if shuffle is not None:
        random.Random(shuffle).shuffle(ranks)
    return {
        site.matrices[role]: rank
        for site, rank in zip(sites, ranks, strict=True)
        for role in config.roles
        if role in site.matrices
    }


def probe_rows(
    modules: ModuleMap, results: Mapping[str, Mapping[str, float]], ranks: Mapping[str, int], config: AllocateConfig
) -> list[ProbeRow]:
    """Each probe's result with its module's place and rank, and the rank that the second split would have given."""
    rows: list[ProbeRow] = []
    for site in modules.sites if results else ():
        rank = next((ranks[name] for name in site.matrices.values() if name in ranks), None)
        rows.append({"module": site.name, "kind": site.kind, "layer": site.layer, "rank": rank, **results[site.name]})
    if again := [row["module"] for row in rows if row["rank"] is not None and "resplit" in row]:
        other = dict(zip(again, ranks_for([results[str(name)]["resplit"] for name in again], config), strict=True))
        rows = [row | {"resplit_rank": other.get(row["module"])} for row in rows]
    return rows
