"""`python tasks.py bench tavern`: one story in a real SillyTavern, with the bridge and without it."""

import random
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from statistics import mean

import click
from tabulate import tabulate

from bench.prose import LANGUAGES, Prose
from bench.stage import Charge, exact_counter, hit_rate
from bench.tavern_prompts import write_prompts
from bench.tavern_table import OURS, STOCK, Table, open_table

CARD, BOOK = "default_Seraphina.png", "Eldoria"
LINE_TOKENS, REPLY_TOKENS, NOTE_TOKENS, NOTE_DEPTH = 60, 450, 40, 4
KEYWORD_SHARE = 0.3  # of the player's lines
COLUMNS = ["", "hits", "cost", "stock / this", "mean prompt", "of the budget", "side calls"]


@dataclass(frozen=True)
class Story:
    past: list[str]
    note: str
    turns: list[tuple[str, str]]


@dataclass(frozen=True)
class Run:
    charges: list[Charge]  # side calls included
    prompts: list[int]

    @property
    def cost(self) -> Decimal:
        return sum((charge.cost for charge in self.charges), Decimal())


def write_story(prose: Prose, keywords: list[str], budget: int, turns: int) -> Story:
    chance = random.Random(0)

    def exchange() -> tuple[str, str]:
        named = f"{chance.choice(keywords)}: " if chance.random() < KEYWORD_SHARE else ""
        return named + prose.take(LINE_TOKENS - exact_counter().count(named)), prose.take(REPLY_TOKENS)

    greeting = prose.take(REPLY_TOKENS)
    past = [text for _ in range(budget // (LINE_TOKENS + REPLY_TOKENS) + 1) for text in exchange()]
    return Story([greeting, *past], prose.take(NOTE_TOKENS), [exchange() for _ in range(turns)])


def play(table: Table, story: Story, contender: str) -> Run:
    player, provider = table.player, table.provider
    calls = []
    with table.playing_as(contender):
        player.new_chat(CARD)
        player.fill_chat(story.past)
        player.write_note(story.note, NOTE_DEPTH)
        for line, reply in story.turns:
            calls.append(len(provider.bill()))
            provider.say(content=reply)
            table.send(line, contender)
    charges = [Charge(row["hit_tokens"], row["miss_tokens"], row["output_tokens"]) for row in provider.bill()]
    return Run(charges, [charges[at].hit + charges[at].miss for at in calls])


def report(runs: dict[str, Run], budget: int) -> str:
    rows = []
    for name, run in runs.items():
        money = [f"{hit_rate(run.charges):.1%}", f"${run.cost:.4f}", f"{runs[STOCK].cost / run.cost:.1f}x"]
        size = mean(run.prompts)
        rows.append([name, *money, f"{size:,.0f}", f"{size / budget:.0%}", str(len(run.charges) - len(run.prompts))])
    return tabulate(rows, COLUMNS, tablefmt="github", disable_numparse=True)


@click.command()
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path), help="en-*.txt and zh-*.txt")
@click.option("--language", "languages", multiple=True, type=click.Choice(LANGUAGES), help="Both by default.")
@click.option("--turns", type=click.IntRange(1), default=60, show_default=True)
@click.option(
    "--show",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Measures nothing: writes out both prompts for each file in this folder's presets/ and cards/.",
)
@click.option("--card", "cards", multiple=True, help="With --show, a pattern such as 'zh-*'. All by default.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=".work/prompts", show_default=True)
def main(data: Path | None, languages: list[str], turns: int, show: Path | None, cards: list[str], out: Path) -> None:
    """Play on a full window against the sandbox provider, at Flash's off-peak prices, with thinking off."""
    if show:
        write_prompts(show, cards or ["*"], out)
        return
    texts = {language: Prose(language, exact_counter(), data) for language in languages or LANGUAGES}
    click.echo("Simulated: SillyTavern is real, and every figure comes from the sandbox provider's bill.")
    with open_table() as table:
        table.player.open_card(CARD)
        table.player.command(f"/world state=on silent=true {BOOK}")
        keywords, budget = table.keywords(), table.budget()
        for language, prose in texts.items():
            story = write_story(prose, keywords, budget, turns)
            runs = {contender: play(table, story, contender) for contender in (OURS, STOCK)}
            title = f"SillyTavern {table.tavern.version}, {turns} turns on a full window of {budget:,} tokens"
            click.echo(f"\n{title} ({language})\n\n{report(runs, budget)}")


if __name__ == "__main__":
    main()
