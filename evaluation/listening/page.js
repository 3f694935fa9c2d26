// A listener's page. The server knows how far they are. The browser keeps only their key, and an
// answer that has not reached the server yet.
"use strict";

const HEADINGS = { level: "Set your volume", practice: "Practice (not scored)" };
const element = (id) => document.getElementById(id);
const make = (tag, settings) => Object.assign(document.createElement(tag), settings);
const say = (text) => (element("status").textContent = text ?? "");
const storeName = (name) => `${location.pathname.replace(/\/$/, "")} ${name}`;

// In a preview, Prolific leaves its placeholders unfilled. Those identify nobody.
const prolific = Object.fromEntries(
  [...new URLSearchParams(location.search)]
    .map(([name, value]) => [name.toUpperCase(), value])
    .filter(([name]) => ["PROLIFIC_PID", "STUDY_ID", "SESSION_ID"].includes(name))
    .filter(([, value]) => /^[\w-]{1,64}$/.test(value)),
);
localStorage[storeName("key")] ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
const key = prolific.PROLIFIC_PID ?? localStorage[storeName("key")];
const unsent = storeName(`unsent ${key}`);
let players = [];

// Repeat a request until the server has taken it, and show what comes next.
async function send(request) {
  const body = JSON.stringify({ key, ...request });
  localStorage[unsent] = JSON.stringify(request);
  for (;;) {
    const signal = AbortSignal.timeout(120_000);
    const response = await fetch("", { method: "POST", body, signal }).catch(() => null);
    const shown = response?.ok && (await response.json().catch(() => null));
    if (shown || response?.status === 400) {
      localStorage.removeItem(unsent);
      return shown ? show(shown) : send({});
    }
    say(response?.status === 425 ? "" : "No connection. Nothing is lost, and we keep trying.");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

function show(shown) {
  const section = shown.parts ? "trial" : shown.stage;
  for (const id of ["welcome", "trial", "done", "full"]) element(id).hidden = id !== section;
  say(shown.notice);
  if (section === "trial") showTrial(shown);
  if (section === "welcome") {
    element("instructions").textContent = shown.instructions;
    element("length").textContent =
      `There are up to ${shown.questions} questions, with about ${shown.minutes} min of audio.`;
  }
  if (section === "done") {
    const code = encodeURIComponent(shown.code);
    element("code").textContent = shown.code;
    element("prolific").href = `https://app.prolific.com/submissions/complete?cc=${code}`;
    element(prolific.PROLIFIC_PID ? "shared" : "prolific").hidden = true;
  }
}

function showTrial(shown) {
  const form = element("trial");
  const answers = element("answers");
  let isTouched = shown.several;
  const update = () => {
    answers.disabled = !players.every((player) => player.isHeard);
    element("next").disabled = answers.disabled || !isTouched;
    hint.textContent = answers.disabled
      ? "Play to the end, and then answer."
      : shown.several ? "Choose all that apply, or none." : "Your answer:";
  };
  const hint = make("legend");

  for (const player of players) URL.revokeObjectURL(player.src);
  players = [];
  element("heading").textContent = HEADINGS[shown.stage] ?? "Listening test";
  Object.assign(element("progress"), { max: shown.trials, value: shown.trial });
  element("parts").replaceChildren(
    ...shown.parts.map((part) =>
      part.audio ? playButton(part.audio, update) : make("p", { className: "text", textContent: part.text }),
    ),
  );
  answers.replaceChildren(hint, ...(shown.options.length ? options(shown) : [slider(shown.scale)]));
  form.oninput = () => {
    isTouched = true;
    update();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const values = new FormData(form).getAll("answer").map(Number);
    for (const control of form.elements) control.disabled = true;
    for (const player of players) Object.assign(player, { onended: null }).pause();
    send({ trial: shown.trial, answer: shown.options.length ? values : values[0] });
  };
  update();
  element("heading").focus();
}

// It has no bar to seek with, so a clip that has ended has been played whole.
function playButton(base64, onHeard) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const player = new Audio(URL.createObjectURL(new Blob([bytes], { type: "audio/wav" })));
  const button = make("button", { type: "button", className: "play", textContent: "Play" });
  players.push(player);
  button.onclick = () => {
    for (const other of players) other.pause();
    player.currentTime = 0;
    player.play().catch((error) => error.name === "AbortError" || say("The clip cannot be played."));
  };
  player.onplaying = () => (button.textContent = "Playing");
  player.onpause = () => (button.textContent = "Play again");
  player.onended = () => {
    player.isHeard = true;
    onHeard();
  };
  return button;
}

function options(shown) {
  return shown.options.map((text, value) => {
    const label = make("label");
    const type = shown.several ? "checkbox" : "radio";
    label.append(make("input", { type, name: "answer", value }), ` ${text}`);
    return label;
  });
}

function slider([min, max]) {
  const label = make("label", { textContent: `From ${min} to ${max}: ` });
  const shown = make("b", { textContent: "move the slider" });
  const step = 10 ** Math.round(Math.log10((max - min) / 100));
  const input = make("input", { type: "range", name: "answer", min, max, step });
  input.value = (min + max) / 2;
  input.oninput = () => (shown.textContent = input.value);
  input.onclick = () => input.dispatchEvent(new Event("input", { bubbles: true }));
  label.append(shown, input);
  return label;
}

element("start").onclick = () => send({ join: prolific });
element("another").onclick = () => {
  localStorage.removeItem(storeName("key"));
  location.reload();
};
send(JSON.parse(localStorage[unsent] ?? "{}"));
