// What the report and the Space share: one clip at a time, a sign on tables that scroll, and lines
// that break between the parts of a long name.
document.addEventListener(
  "play",
  (event) => {
    for (const audio of document.querySelectorAll("audio")) {
      if (audio !== event.target) audio.pause();
    }
  },
  true,
);

{
  const sizes = new ResizeObserver((changes) => {
    for (const change of changes) {
      const box = change.target.closest(".scroll");
      if (!box) continue;
      const isWider = box.scrollWidth > box.clientWidth + 1;
      box.classList.toggle("has-more", isWider);
      if (isWider) box.tabIndex = 0;
      else box.removeAttribute("tabindex");
    }
  });
  const addBreaks = (element) => {
    for (const text of [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE)) {
      const [first, ...rest] = text.data.split(/(?<=[_:/|+,])(?=[a-z])/i);
      if (rest.length) text.replaceWith(first, ...rest.flatMap((part) => [wbr(), part]));
    }
  };
  const wbr = () => document.createElement("wbr");
  const NAMES = ".ve :is(h2, h3, th, td, a, code, .name *, .replies div, .signature, .command)";
  const watch = () => {
    document.querySelectorAll(NAMES).forEach(addBreaks);
    for (const part of document.querySelectorAll(".ve .scroll, .ve .scroll > table")) {
      sizes.observe(part);
    }
  };
  watch();
  new MutationObserver(watch).observe(document.documentElement, { childList: true, subtree: true });
}
