// Gradio stops drawing the page if the browser refuses storage, as some do inside a frame.
try {
  localStorage.length;
} catch {
  Object.defineProperty(window, "localStorage", { value: { getItem() {}, setItem() {} } });
}

// A page that is behind another tab would store its older answers over that tab's, so it reloads.
{
  let isBehind = false;
  addEventListener("storage", (event) => (isBehind ||= event.key?.startsWith("vocaleval-")));
  const catchUp = (event) => {
    if (!isBehind || document.hidden) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    location.reload();
  };
  for (const name of ["click", "keydown", "visibilitychange"]) addEventListener(name, catchUp, true);
}

// Bring a result into view, with the keyboard's focus, unless the visitor has moved on meanwhile.
{
  let pressed = null;
  document.addEventListener("click", (event) => (pressed = event.target.closest("button")), true);

  window.leadTo = async (selector) => {
    const drawn = () => new Promise(requestAnimationFrame);
    await drawn();
    await drawn();
    const target = document.querySelector(selector);
    if (!target || ![pressed, document.body].includes(document.activeElement)) return;
    if (!target.matches("button, audio")) target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: "nearest" });
  };
}

// A trial takes one answer, after its clip has played. A disabled button would lose the focus.
{
  const ANSWERS = "#trial-answers button";
  const allow = (isAllowed) => {
    for (const button of document.querySelectorAll(ANSWERS)) {
      button.setAttribute("aria-disabled", !isAllowed);
    }
  };
  const follow = (event) => event.target.matches("#trial audio") && allow(event.type === "ended");
  const answer = (event) => {
    const button = event.target.closest(ANSWERS);
    if (button?.getAttribute("aria-disabled") === "false") allow(false);
    else if (button) event.stopPropagation();
  };
  document.addEventListener("loadstart", follow, true);
  document.addEventListener("ended", follow, true);
  document.addEventListener("click", answer, true);
}
