"""Check ``threshold`` on simulated listeners, whose true thresholds are known.

Usage: python perf/thresholds.py [--runs N] [--trials N]

It uses the command's own schedule and fit, with no audio. Positions and errors are shares of an
attribute's range, in which equal steps are equal ratios. No listener follows the fitted logistic
curve: each has a normal one, and answers by the sign of a noisy impression.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from vocaleval.evaluation.experiments.threshold import curve, schedule
from vocaleval.evaluation.experiments.threshold.curve import STEPS, Trial


@dataclass(frozen=True)
class Listener:
    """Hears a change with a chance that grows with its strength, and otherwise guesses.

    Attributes:
        centre: The position at which it hears half of the changes, for the average speaker.
        width: The standard deviation of that curve.
        lapse: Its share of errors at any strength.
        spread: The standard deviation of the centre among speakers.
        bias: How often a guess is "increase".
        is_consistent: Both directions of a pair are heard or neither, and get the same guess.
        abstains: It gives no answer, and so is wrong, where it would have guessed.
        has_habits: Its guess is fixed for each speaker and direction, as a greedy model's may be.
        speakers: How many speakers it is played.
    """

    centre: float = 0.5
    width: float = 0.1
    lapse: float = 0.02
    spread: float = 0.05
    bias: float = 0.5
    is_consistent: bool = False
    abstains: bool = False
    has_habits: bool = False
    speakers: int = 8

    def threshold(self) -> float:
        """Return where accuracy over all possible speakers passes 75%."""

        def excess(position: float) -> float:
            heard = special.ndtr((position - self.centre) / np.hypot(self.width, self.spread))
            return heard * (1 - self.lapse) + (1 - heard) * (0 if self.abstains else 0.5) - 0.75

        return optimize.brentq(excess, -5, 5)

    def answer(
        self, level: int, shift: float, habits: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Return whether it is right on a pair's rising clip, and on its falling one."""
        draws = random.random((3, 1 if self.is_consistent else 2)) * np.ones(2)
        heard = draws[0] < special.ndtr((level / STEPS - self.centre - shift) / self.width)
        guessed = (
            ((habits if self.has_habits else draws[1]) < self.bias) == np.array([True, False])
        ) & (not self.abstains)
        return np.where(heard, draws[2] >= self.lapse, guessed)


HEARING = {
    "Typical": Listener(),
    "Steep": Listener(width=0.02, spread=0.01),
    "Shallow": Listener(width=0.25),
    "10% lapses": Listener(lapse=0.1),
    "Guesses one answer": Listener(bias=1.0),
    "Same reply to both directions when unsure": Listener(is_consistent=True),
    "Gives no answer when unsure": Listener(abstains=True),
    "Speakers differ widely": Listener(spread=0.15),
    "The same, with 5 speakers": Listener(spread=0.15, speakers=5),
    "The same, with 50 speakers": Listener(spread=0.15, speakers=50),
}
DEAF = {
    "Guesses at random": Listener(centre=99),
    "Guesses one answer 90% of the time": Listener(centre=99, bias=0.9),
    "Always gives one answer": Listener(centre=99, bias=1.0),
    "Has a fixed reply to each speaker and direction": Listener(centre=99, has_habits=True),
    "The same, with 5 speakers": Listener(centre=99, has_habits=True, speakers=5),
}


def simulate(listener: Listener, trials: int, seed: int, is_adaptive: bool) -> curve.Estimate:
    """Run one experiment. The fixed grid repeats the first round's twelve strengths."""
    random, done = np.random.default_rng([seed, 1]), []
    shifts = random.normal(0, listener.spread, listener.speakers)
    habits = random.random((listener.speakers, 2))
    for pairs in schedule.rounds(trials):
        levels = schedule.levels_for(pairs, done if is_adaptive else [], [seed])
        for pair, level in zip(pairs, levels, strict=True):
            speaker, _ = schedule.turn_of(pair, [1] * listener.speakers, [seed])
            answers = listener.answer(level, shifts[speaker], habits[speaker], random)
            done += [Trial(level, str(speaker), bool(right)) for right in answers]
    return curve.estimate(done)


def measure(
    listener: Listener, trials: int, runs: int, is_adaptive: bool = True
) -> tuple[np.ndarray, list[bool]]:
    """Return the errors of the measured thresholds, and whether each interval held the truth."""
    errors, covered = [], []
    for seed, centre in enumerate(np.random.default_rng(0).uniform(0.25, 0.65, runs)):
        own = replace(listener, centre=centre)
        found, truth = simulate(own, trials, seed, is_adaptive), own.threshold()
        if found.status == curve.MEASURED:
            errors.append(found.position - truth)
            covered.append(found.interval[0] <= truth <= found.interval[1])
    return np.array(errors), covered


def rms(errors: np.ndarray) -> float:
    """Return the root of the mean square."""
    return float(np.sqrt(np.mean(errors**2)))


def main() -> None:
    """Print three Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--trials", type=int, default=240)
    options = parser.parse_args()
    runs, trials = options.runs, options.trials

    print("| Listener | Measured | Bias | RMS error | Coverage |\n|---|---|---|---|---|")
    for name, listener in HEARING.items():
        errors, covered = measure(listener, trials, runs)
        figures = f"{errors.mean():+.1%} | {rms(errors):.1%} | {np.mean(covered):.1%}"
        print(f"| {name} | {len(errors) / runs:.1%} | {figures} |", flush=True)

    budgets = (24, 72, trials)
    print("\n| Deaf listener |", " | ".join(f"{n} trials" for n in budgets), "|\n|---|---|---|---|")
    for name, listener in DEAF.items():
        found = (
            [simulate(listener, n, seed, True).status for seed in range(runs)] for n in budgets
        )
        shares = (np.isin(statuses, (curve.MEASURED, curve.BELOW)).mean() for statuses in found)
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)

    print("\n| Listener | Adaptive RMS error | A fixed grid's trials for the same |\n|---|---|---|")
    sizes = trials * np.array([1, 2, 4, 8])
    for name in ("Typical", "Steep", "Shallow"):
        listener = replace(HEARING[name], spread=0)  # No number of trials averages speakers out.
        target = rms(measure(listener, trials, runs)[0])
        fixed = [rms(measure(listener, int(n), runs // 2, is_adaptive=False)[0]) for n in sizes]
        needed = f"{np.exp(np.interp(-np.log(target), -np.log(fixed), np.log(sizes))):,.0f}"
        needed = f"over {sizes[-1]:,}" if target < fixed[-1] else needed
        needed = f"at most {trials:,}" if target > fixed[0] else needed
        print(f"| {name} | {target:.1%} | {needed} |", flush=True)


if __name__ == "__main__":
    main()
