// What the report and the Space share: one clip at a time, and a sign on tables that scroll.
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
  const watch = () => {
    for (const part of document.querySelectorAll(".ve .scroll, .ve .scroll > table")) {
      sizes.observe(part);
    }
  };
  watch();
  new MutationObserver(watch).observe(document.documentElement, { childList: true, subtree: true });
}
