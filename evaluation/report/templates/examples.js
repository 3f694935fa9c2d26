// Filters each run's examples and replies, and shows a few at a time.
for (const block of document.querySelectorAll(".examples")) {
  const value = (name) => block.querySelector(`.filters [name=${name}]`)?.value ?? "";
  const buttons = block.querySelectorAll(":scope > button");
  const lists = [...block.querySelectorAll("[data-page]")].map((list, at) => ({
    entries: [...list.children],
    page: Number(list.dataset.page),
    shown: Number(list.dataset.page),
    button: buttons[at],
  }));

  const update = () => {
    const [outcome, group, text] = [value("outcome"), value("group"), value("text").toLowerCase()];
    let total = 0;
    for (const list of lists) {
      let matches = 0;
      for (const entry of list.entries) {
        const fits =
          (!outcome || entry.dataset.outcome === outcome) &&
          (!group || entry.dataset.group === group) &&
          (!text || entry.textContent.toLowerCase().includes(text));
        const hidden = !fits || ++matches > list.shown;
        if (entry.hidden !== hidden) entry.hidden = hidden;
      }
      list.button.hidden = matches <= list.shown;
      total += matches;
    }
    block.querySelector("output").textContent = `${total.toLocaleString("en")} found`;
  };

  for (const list of lists) {
    list.button.addEventListener("click", () => {
      list.shown += 2 * list.page;
      update();
    });
  }
  block.querySelector(".filters").addEventListener("input", () => {
    for (const list of lists) list.shown = list.page;
    update();
  });
  update();
}
