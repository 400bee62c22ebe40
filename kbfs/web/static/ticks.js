// Shares a proposal's ticks between tabs. Without this, they go only where its form's buttons lead.
"use strict";

{
  const form = document.querySelector("form[data-proposal]");
  // Each person has their own key, so the next one at this browser does not get these ticks.
  const place = `ticks ${form.dataset.proposal} ${form.elements.key?.value.slice(0, 8)}`;
  const boxes = [...form.querySelectorAll("input[name=id]")];

  function recall() {
    const kept = JSON.parse(localStorage.getItem(place)) ?? {};
    for (const box of boxes) box.checked = kept[box.value] ?? box.checked;
    const words = Object.entries(kept).map(([id, isTicked]) => (isTicked ? "+" : "-") + id);
    form.elements.ticks.value = `${sent} ${words.join(" ")}`; // the last word on a change counts
  }

  function remember({ target: box }) {
    if (!boxes.includes(box)) return;
    const kept = JSON.parse(localStorage.getItem(place));
    localStorage.setItem(place, JSON.stringify({ ...kept, [box.value]: box.checked }));
  }

  const sent = form.elements.ticks?.value;
  if (boxes.length) {
    recall();
    form.addEventListener("change", remember);
    addEventListener("storage", recall);
    addEventListener("pageshow", recall);
  }
}
