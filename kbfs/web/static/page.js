// The page works without this. It only keeps an editor's text safe, and adds Ctrl+S.
"use strict";

const saved = document.querySelector("[data-saved]")?.dataset.saved;
if (saved) sessionStorage.removeItem(saved);

const form = document.querySelector("form.editor");
if (form) {
  const place = form.elements.draft.value;
  const isAnswer = "answer" in form.dataset; // to a save that did not go through
  const fields = ["text", "name", "id", "version", "closes", "markers"]
    .map((name) => form.elements[name])
    .filter(Boolean);
  let isUnsaved = isAnswer;

  const keep = (wasSent) => {
    const values = Object.fromEntries(fields.map((field) => [field.name, field.value]));
    try {
      sessionStorage.setItem(place, JSON.stringify({ values, wasSent }));
    } catch {
      sessionStorage.removeItem(place); // too long to keep, and an older draft would mislead
    }
  };

  // A draft comes back with the version that it was made from, so its save is checked as before.
  const draft = JSON.parse(sessionStorage.getItem(place));
  if (isAnswer && draft?.wasSent !== false) {
    keep(false);
  } else if (draft && draft.values.text !== form.elements.text.defaultValue) {
    const typed = isAnswer ? [form.elements.text] : fields;
    for (const field of typed) field.value = draft.values[field.name] ?? field.value;
    isUnsaved = true;
    const notice = document.createElement("p");
    notice.className = "notice warning";
    notice.textContent = "This is the text that you had not saved. Cancel drops it.";
    form.before(notice);
  }

  form.addEventListener("input", () => {
    isUnsaved = true;
    keep(false);
  });
  form.addEventListener("submit", () => {
    isUnsaved = false;
    keep(true);
  });
  form.querySelector("[data-cancel]").addEventListener("click", (event) => {
    if (isUnsaved && !confirm("Leave without saving?")) return event.preventDefault();
    isUnsaved = false;
    sessionStorage.removeItem(place);
  });
  addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
  addEventListener("keydown", (event) => {
    if ((event.ctrlKey || event.metaKey) && event.key === "s") {
      event.preventDefault();
      form.querySelector("[data-saves]")?.click();
    }
  });
}
