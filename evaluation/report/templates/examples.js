// Filters and searches every row of each run. Some rows have cards; the others fill a table.
const { values, columns, runs } = JSON.parse(document.getElementById("rows").textContent);
const MISTAKES = ["wrong", "unparsed", "failed"];
const OUTCOMES = {
  wrong: ["Wrong, with unparsed and failed", MISTAKES],
  parsed: ["Parsed, but wrong", ["wrong"]],
  unparsed: ["Unparsed", ["unparsed"]],
  failed: ["Failed", ["failed"]],
  right: ["Right", ["right"]],
  answered: ["Answered", ["answered"]],
};
const PAGE = { cards: 6, rows: 10 };

const column = (at) => columns[at].map((value) => values[value]);
const count = (number) => number.toLocaleString("en");

function answersById(run) {
  const answers = column(run.answer);
  return new Map(column(run.id).map((id, row) => [id, answers[row]]));
}

// Adds a list of a column's values to the filters. A cell may hold several values.
function addFilter(after, name, cells) {
  const select = document.createElement("select");
  select.setAttribute("aria-label", name);
  select.autocomplete = "off";
  const distinct = [...new Set([...new Set(cells)].flat())].filter(Boolean).sort();
  select.append(new Option(`Any ${name}`, ""), ...distinct.map((text) => new Option(text, text)));
  after.after(select);
  return select;
}

// The page holds a clip once. Other cards that play it get a copy when they are first shown.
function addPlayers(card) {
  for (const place of card.querySelectorAll("[data-copy]")) {
    const player = document.getElementById(place.dataset.copy).cloneNode(true);
    player.removeAttribute("id");
    place.replaceWith(player);
  }
  for (const audio of card.querySelectorAll("audio")) audio.preload = "metadata";
}

function setUp(block) {
  const run = runs[block.dataset.run];
  const [ids, outcomes, replies, predictions, labels, answers] = [
    run.id, run.outcome, run.reply, run.prediction, run.label, run.answer,
  ].map(column);
  const control = (name) => block.querySelector(`[name=${name}]`);
  const cards = [...block.querySelectorAll(".card")];
  const carded = new Set(cards.map((card) => Number(card.dataset.row)));
  const table = block.querySelector(".replies");
  const leftOut = replies.filter((reply) => reply === null).length;
  const isMistake = (row) => MISTAKES.includes(outcomes[row]);
  const order = [...ids.keys()].sort((a, b) => isMistake(b) - isMistake(a));

  for (const [value, [text, kinds]] of Object.entries(OUTCOMES)) {
    if (kinds.some((kind) => outcomes.includes(kind))) {
      control("outcome").append(new Option(text, value));
    }
  }
  let last = control("outcome");
  const filters = run.filters.map(([name, at]) => {
    const cells = column(at);
    last = addFilter(last, name, cells);
    return { select: last, cells };
  });

  let found, rival, shown;

  function search() {
    const kinds = OUTCOMES[control("outcome").value]?.[1];
    const text = control("text").value.trim().toLowerCase();
    const chosen = filters.filter(({ select }) => select.value).map((f) => [f.cells, f.select.value]);
    const option = control("rival")?.selectedOptions[0];
    rival = option?.value && { name: option.dataset.name, answers: answersById(runs[option.value]) };
    found = order.filter(
      (row) =>
        (!kinds || kinds.includes(outcomes[row])) &&
        chosen.every(([cells, value]) => [cells[row]].flat().includes(value)) &&
        (!rival || (rival.answers.get(ids[row]) ?? answers[row]) !== answers[row]) &&
        (!text || [ids[row], replies[row] ?? ""].some((cell) => cell.toLowerCase().includes(text))),
    );
    shown = { ...PAGE };
    show();
  }

  function tableRow(row) {
    const line = document.createElement("tr");
    line.tabIndex = -1;
    line.dataset.outcome = outcomes[row];
    const reply = replies[row] ?? "(left out, to keep the page small)";
    const cells = [ids[row], outcomes[row], reply, predictions[row], labels[row]];
    if (rival) cells.push(rival.answers.get(ids[row]));
    for (const text of cells) {
      line.insertCell().appendChild(document.createElement("div")).textContent = text;
    }
    return line;
  }

  // Returns the cards and the table's rows that are now shown.
  function show() {
    const matches = new Set(found);
    const fitting = cards.filter((card) => matches.has(Number(card.dataset.row)));
    const visible = fitting.slice(0, shown.cards);
    for (const card of cards) {
      card.hidden = !visible.includes(card);
      if (card.hidden) card.querySelectorAll("audio").forEach((audio) => audio.pause());
    }
    for (const card of visible) {
      addPlayers(card);
      const note = card.querySelector(".rival");
      note.hidden = !rival;
      if (rival) note.textContent = `${rival.name}: ${rival.answers.get(ids[card.dataset.row])}`;
    }
    const others = found.filter((row) => !carded.has(row));
    const lines = others.slice(0, shown.rows).map(tableRow);
    table.tBodies[0].replaceChildren(...lines);
    table.parentElement.hidden = !lines.length;
    Object.assign(table.querySelector(".rival"), { hidden: !rival, textContent: rival?.name });
    control("cards").hidden = fitting.length <= shown.cards;
    control("rows").hidden = others.length <= shown.rows;

    let summary = `${count(found.length)} found, ${count(visible.length + lines.length)} shown.`;
    if (leftOut && control("text").value.trim()) {
      summary +=
        ` ${count(leftOut)} of the ${count(ids.length)} replies are too long for this page, and` +
        " were not searched. The run's responses.jsonl has them all.";
    }
    block.querySelector("output").textContent = summary;
    return { cards: visible, rows: lines };
  }

  for (const list of ["cards", "rows"]) {
    control(list).addEventListener("click", () => {
      const before = shown[list];
      shown[list] += Math.max(2 * PAGE[list], before);
      show()[list][before].focus();
    });
  }
  block.querySelector(".filters").addEventListener("input", search);
  search();
}

document.querySelectorAll(".examples").forEach(setUp);
document.querySelectorAll(".twins").forEach(addPlayers);

// Paper cannot unfold anything. Long prompts and the list of runs stay folded.
{
  let unfolded = [];
  addEventListener("beforeprint", () => {
    unfolded = [...document.querySelectorAll("section > details:not([open])")];
    for (const details of unfolded) details.open = true;
  });
  addEventListener("afterprint", () => unfolded.forEach((details) => (details.open = false)));
}
